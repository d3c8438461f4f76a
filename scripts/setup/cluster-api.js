import { copyFileSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { link, probe, run, say, SetupError } from "./shell.js";
import { unlessDone } from "./stamp.js";

const MODULE = "sigs.k8s.io/cluster-api";

/** Each release is named after the newest API that it serves. `core` is the folder of its manager in the module. */
const RELEASES = [
  { api: "v1beta2", core: "core" },
  { api: "v1beta1", core: "." },
];

/** The manager has no flag for the address of its webhook server, which would listen on every interface. */
function onLoopback(source) {
  const changed = source.replace("webhook.Options{", 'webhook.Options{Host: "127.0.0.1",');
  if (changed === source) throw new SetupError("Cluster API's manager no longer sets up its webhook server as it did.");
  return changed;
}

async function buildRelease({ api, core }, { layout, env }) {
  const pins = ["go.mod", "go.sum"].map((file) => join(layout.root, "scripts/cluster-api", api, file));
  const folder = join(layout.tools, "cluster-api", api);
  const inputs = [pins.map((file) => readFileSync(file, "utf8")), String(onLoopback)];
  const outputs = ["manager", "core", "module"].map((name) => join(folder, name));
  await unlessDone(layout, { name: `cluster-api-${api}`, inputs, outputs }, () => {
    say(`building Cluster API's manager for ${api} with Go, which takes several minutes the first time`);
    rmSync(folder, { recursive: true, force: true });
    mkdirSync(folder, { recursive: true });
    for (const file of pins) copyFileSync(file, join(folder, basename(file)));
    const go = join(layout.bin, "go");
    const options = { cwd: folder, env: { ...env, CGO_ENABLED: "0" } };
    run(go, ["mod", "download", MODULE], options);
    const module = probe(go, ["list", "-C", folder, "-m", "-f", "{{.Dir}}", MODULE], options.env).trim();
    // The sandbox reads the custom resource definitions and the webhooks from the module.
    link(module, join(folder, "module"));
    link(join(module, core), join(folder, "core"));
    writeFileSync(join(folder, "main.go"), onLoopback(readFileSync(join(module, core, "main.go"), "utf8")));
    // The manager has little to do in the tests, so the time that optimizing it takes would never be won back.
    run(go, ["build", "-gcflags=all=-dwarf=false -N -l", "-ldflags=-s -w", "-o", "manager", "."], options);
  });
}

/** Builds the managers that scripts/cluster-api/ pins into .tools/cluster-api. */
export async function buildClusterApi(machine) {
  for (const release of RELEASES) await buildRelease(release, machine);
}
