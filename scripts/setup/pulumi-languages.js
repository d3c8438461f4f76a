import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { installEnvironment } from "./openstack.js";
import { quoted, run, say } from "./shell.js";
import { unlessDone } from "./stamp.js";

const MODULE = "scripts/pulumi-languages";
const SOURCES = ["go.mod", "go.sum", "generate-sdk/main.go"];

const PYTHON_SDK = {
  name: "pulumi-python",
  services: "Pulumi's Python SDK",
  requirements: `${MODULE}/requirements.txt`,
  oldestPython: 10,
  commands: [],
};

function placePlugin({ root, bin }) {
  const command = [join(bin, "node"), join(root, "dist/components/plugin/main.js")].map(quoted).join(" ");
  writeFileSync(join(bin, "pulumi-resource-node-rollout"), `#!/bin/sh\nexec ${command} "$@"\n`, { mode: 0o755 });
}

async function buildGoPrograms({ layout, env }) {
  const module = join(layout.root, MODULE);
  const programs = {
    [join(layout.bin, "pulumi-language-yaml")]: "github.com/pulumi/pulumi-yaml/cmd/pulumi-language-yaml",
    [join(layout.tools, "pulumi-languages/generate-sdk")]: "./generate-sdk",
  };
  const inputs = SOURCES.map((file) => readFileSync(join(module, file), "utf8"));
  await unlessDone(layout, { name: "pulumi-languages", inputs, outputs: Object.keys(programs) }, () => {
    say("building Pulumi's YAML host and SDK generators with Go, which takes a few minutes the first time");
    const options = { cwd: module, env: { ...env, CGO_ENABLED: "0" } };
    for (const [output, source] of Object.entries(programs))
      run(join(layout.bin, "go"), ["build", "-ldflags=-s -w", "-o", output, source], options);
  });
}

/** Puts the plugin and Pulumi's YAML host in .tools/bin, and installs what the tests of the generated SDKs need. */
export async function installPulumiLanguages(machine) {
  placePlugin(machine.layout);
  await installEnvironment(PYTHON_SDK, machine);
  await buildGoPrograms(machine);
}
