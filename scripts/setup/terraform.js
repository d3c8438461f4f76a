import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { run, say } from "./shell.js";
import { unlessDone } from "./stamp.js";

/** Each is built into .tools/bin from the module in `folder`, which pins what it needs. */
export const goPrograms = [
  { name: "terraform-provider-noderollout", folder: "terraform", path: "." },
  { name: "errcheck", folder: "scripts/terraform-tools", path: "github.com/kisielk/errcheck" },
  {
    name: "terraform-provider-openstack",
    folder: "scripts/terraform-tools",
    path: "github.com/terraform-provider-openstack/terraform-provider-openstack/v3",
  },
];

export async function buildGoProgram({ name, folder, path }, { layout, env }) {
  const cwd = join(layout.root, folder);
  const inputs = readdirSync(cwd, { recursive: true })
    .filter((file) => /\.(go|mod|sum|json)$/.test(file))
    .sort()
    .map((file) => [file, readFileSync(join(cwd, file), "utf8")]);
  const program = join(layout.bin, name);
  await unlessDone(layout, { name, inputs, outputs: [program] }, () => {
    say(`building ${name} with Go, which takes a minute or two the first time`);
    const flags = ["-buildvcs=false", "-ldflags=-s -w"];
    run(join(layout.bin, "go"), ["build", ...flags, "-o", program, path], { cwd, env: { ...env, CGO_ENABLED: "0" } });
  });
}
