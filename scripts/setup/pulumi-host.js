import { copyFileSync, mkdirSync, readdirSync, realpathSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { isExecutable, link } from "./shell.js";

/** Puts the CLI in `bin`, and the sandbox's Node host beside it unless the CLI came with Pulumi's own. */
export function placePulumi(cli, bin, layout) {
  const launchers = join(layout.root, "test/sandbox/pulumi/launchers");
  const names = readdirSync(launchers);
  mkdirSync(bin, { recursive: true });
  for (const name of ["pulumi", ...names]) rmSync(join(bin, name), { force: true });

  const hasOwnHost = [cli, realpathSync(cli)].some((file) =>
    isExecutable(join(dirname(file), "pulumi-language-nodejs")),
  );
  if (hasOwnHost) {
    link(cli, join(bin, "pulumi"));
    return;
  }
  // A copy, since the CLI follows links to itself and warns of every plugin that is not beside it.
  copyFileSync(cli, join(bin, "pulumi"));
  for (const name of names) link(join(launchers, name), join(bin, name));
}
