import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { CHECKOUT } from "../sandbox/pulumi/environment.ts";
import { Stack } from "../sandbox/pulumi/stack.ts";
import { run } from "./package-project.ts";

const manifestIn = (folder) => JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));

describe("the policy pack, packed as `pulumi policy publish` packs it", () => {
  let folder, stack;
  before(() => (folder = mkdtempSync(join(tmpdir(), "node-rollout-policy-pack-"))));
  after(async () => {
    await stack?.dispose();
    rmSync(folder, { recursive: true, force: true });
  });

  it("has the package's version, and asks for the same Node.js and libraries", () => {
    const [root, pack] = [CHECKOUT, join(CHECKOUT, "policies")].map(manifestIn);
    const dependencies = Object.fromEntries(
      Object.keys(pack.dependencies).map((name) => [name, root.dependencies[name]]),
    );
    assert.deepEqual([pack.version, pack.engines, pack.dependencies], [root.version, root.engines, dependencies]);
  });

  it("runs with nothing but the dependencies that it declares", async () => {
    // Pulumi takes all that npm prints for the name of the tarball.
    const printed = await run(
      "npm",
      ["pack", "--loglevel=error", "--pack-destination", folder],
      join(CHECKOUT, "policies"),
    );
    await run("tar", ["-xzf", printed.trim()], folder);
    const pack = join(folder, "package");
    for (const name of Object.keys(manifestIn(pack).dependencies)) {
      const link = join(pack, "node_modules", name);
      mkdirSync(dirname(link), { recursive: true });
      symlinkSync(join(CHECKOUT, "node_modules", name), link);
    }

    stack = await Stack.create({ programDir: join(import.meta.dirname, "policies-program") });
    const PATH = [join(CHECKOUT, "test/e2e/guard-program/bin"), stack.variables.PATH].join(delimiter);
    const { code, output } = await stack.run(["preview", "--policy-pack", pack], { env: { PROGRAM: "unsafe", PATH } });
    assert.notEqual(code, 0, output);
    assert.match(output, /Pool forced has onDelete: force/);
  });
});
