import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { CHECKOUT } from "../sandbox/pulumi/environment.ts";
import { Stack } from "../sandbox/pulumi/stack.ts";

const SNIPPET = /```ts\n(import \{ NodePool \}.*?)```/s.exec(readFileSync(join(CHECKOUT, "README.md"), "utf8"))[1];

/** As `pulumi new typescript` wrote them until March 2026. */
const COMPILER_OPTIONS = { strict: true, target: "es2020", module: "commonjs", moduleResolution: "node" };

const TOO_OLD = /pulumi-node-rollout needs Node\.js 22\.19 or later, and this is 22\.9\.0\./;

describe("the package in a CommonJS project", () => {
  let cwd;
  const node = (...args) => spawnSync(process.execPath, args, { cwd, encoding: "utf8" });
  /** Node.js 22.9 cannot require an ES module, and its version sorts after 22.19 as text. */
  const oldNode = (...args) => node("--no-experimental-require-module", "--require", "./old-node.cjs", ...args);

  before(() => {
    cwd = mkdtempSync(join(tmpdir(), "node-rollout-commonjs-"));
    mkdirSync(join(cwd, "node_modules"));
    symlinkSync(CHECKOUT, join(cwd, "node_modules/pulumi-node-rollout"));
    for (const name of ["@pulumi", "@types"])
      symlinkSync(join(CHECKOUT, "node_modules", name), join(cwd, "node_modules", name));
    const files = {
      "package.json": JSON.stringify({ name: "consumer", main: "index.ts" }),
      "Pulumi.yaml": "name: consumer\nruntime: nodejs\n",
      "tsconfig.json": JSON.stringify({
        compilerOptions: { ...COMPILER_OPTIONS, ignoreDeprecations: "6.0" },
        files: ["index.ts"],
      }),
      "index.ts": SNIPPET,
      "old-node.cjs": 'Object.defineProperty(process.versions, "node", { value: "22.9.0" });',
    };
    for (const [name, text] of Object.entries(files)) writeFileSync(join(cwd, name), text);
  });
  after(() => rmSync(cwd, { recursive: true, force: true }));

  it("has types that the README's snippet compiles against, and that bring no others but Pulumi's", () => {
    const tsc = join(CHECKOUT, "node_modules/typescript/bin/tsc");
    const { status, stdout } = node(tsc, "--noEmit", "--types", "node", "--listFiles");
    assert.equal(status, 0, stdout);
    assert.doesNotMatch(stdout, /\/zod\/|\/dist\/src\/engine\/|\/@pulumi\/kubernetes\//);
  });

  it("runs that snippet under Pulumi, as far as the provider's look for credentials", async () => {
    const stack = await Stack.create({ programDir: cwd, env: { HOME: cwd } });
    const { output } = await stack.run(["preview"]).finally(() => stack.dispose());
    assert.match(output, /NodePool "workers", argument cloud/);
  });

  describe("on too old a Node.js", () => {
    it("has the command say so in one line", () => {
      const { status, stdout, stderr } = oldNode(join(CHECKOUT, "dist/cli/main.js"), "status");
      assert.match(stderr, TOO_OLD);
      assert.deepEqual([status, stdout, stderr.trimEnd().split("\n").length], [1, "", 1]);
    });

    for (const load of [
      'require("pulumi-node-rollout")',
      'import("pulumi-node-rollout")',
      'require("pulumi-node-rollout/provider")',
    ]) {
      it(`fails ${load} with the same line, and no stack`, () => {
        const { stderr } = oldNode("--eval", load);
        assert.match(stderr, TOO_OLD);
        assert.doesNotMatch(stderr, /^\s+at /m);
      });
    }
  });
});
