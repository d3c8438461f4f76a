import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { placePulumi } from "./pulumi-host.js";
import { findOnPath, run, say, SetupError } from "./shell.js";
import { unlessDone } from "./stamp.js";

/** Builds the CLI that scripts/pulumi-current/go.mod pins into .tools/pulumi-current/bin. */
export async function buildCurrentPulumi(machine) {
  const { layout, env } = machine;
  const module = join(layout.root, "scripts/pulumi-current");
  const goMod = readFileSync(join(module, "go.mod"), "utf8");
  const bin = join(layout.tools, "pulumi-current/bin");
  await unlessDone(layout, { name: "pulumi-current", inputs: goMod, outputs: [join(bin, "pulumi")] }, () => {
    const [go] = findOnPath("go", machine);
    if (!go)
      throw new SetupError(
        `the current Pulumi is built from source. Install Go ${/^go (\S+)/m.exec(goMod)[1]} or later.`,
      );
    const version = /github\.com\/pulumi\/pulumi\/pkg\/v3 (\S+)/.exec(goMod)[1];
    const built = join(layout.tools, "pulumi-current/pulumi");
    say(`building Pulumi ${version} with Go, which takes several minutes the first time`);
    const flags = [
      "-gcflags=all=-dwarf=false",
      `-ldflags=-s -w -X github.com/pulumi/pulumi/sdk/v3/go/common/version.Version=${version}`,
    ];
    run(go, ["build", ...flags, "-o", built, "github.com/pulumi/pulumi/pkg/v3/cmd/pulumi"], {
      cwd: module,
      env: { ...env, CGO_ENABLED: "0" },
    });
    placePulumi(built, bin, layout);
    rmSync(built);
  });
}
