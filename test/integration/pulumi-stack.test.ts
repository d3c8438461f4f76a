import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Stack } from "../sandbox/pulumi/stack.ts";
import { until } from "../sandbox/until.ts";

const programDir = join(import.meta.dirname, "pulumi-stand-in");
const UP = ["up", "--yes", "--skip-preview"];

describe("the sandbox's Pulumi stack", () => {
  let stack: Stack;
  let path: string;

  async function succeed(args: string[]): Promise<string> {
    const { code, output } = await stack.run(args);
    assert.equal(code, 0, output);
    return output;
  }

  beforeEach(async () => {
    stack = await Stack.create({ programDir });
    path = join(stack.folder, "note");
    await stack.setConfig({ note: { path, text: "hello" } });
  });
  afterEach(() => stack.dispose());

  it("creates, refreshes and destroys, leaving nothing in the program's folder", async () => {
    const files = readdirSync(programDir);
    assert.doesNotMatch(await succeed(["up", "--yes"]), /warning/);
    assert.equal(readFileSync(path, "utf8"), "hello");
    assert.deepEqual(await stack.outputs(), { text: "hello" });

    writeFileSync(path, "drifted");
    await succeed(["refresh", "--yes", "--skip-preview"]);
    const { deployment } = await stack.exportState();
    assert.equal(deployment.resources?.find(({ id }) => id === path)?.outputs?.text, "drifted");

    await succeed(["destroy", "--yes", "--skip-preview"]);
    assert.equal(existsSync(path), false);
    assert.deepEqual(readdirSync(programDir), files);
  });

  it("enforces a policy pack", async () => {
    await stack.setConfig({ note: { path, text: "hello!" } });
    const { code, output } = await stack.run([...UP, "--policy-pack", "policies"]);
    assert.notEqual(code, 0);
    assert.match(output, /"hello!" is too loud/);
    assert.equal(existsSync(path), false);
  });

  it("reports a program's own error once", async () => {
    await stack.setConfig({});
    const preview = stack.start(["preview"]);
    await assert.rejects(preview.waitForOutput(/never printed/), /ended without printing.*stand-in:note/s);
    const { code, output } = await preview.done;
    assert.notEqual(code, 0);
    assert.doesNotMatch(output, /The program exited/);
  });

  it("kills the CLI alone, and goes on after a cancel", async () => {
    await succeed(UP);
    await stack.setConfig({ note: { path, text: "goodbye" } });
    const up = stack.start(UP, { env: { STAND_IN_HANGS: "true" } });
    await up.waitForOutput(/hanging until/);
    up.kill("SIGKILL");
    assert.equal((await up.done).code, 137);
    await until("the provider to outlive the CLI", () => readFileSync(path, "utf8") === "orphaned");

    await stack.cancel();
    await succeed(UP);
    assert.equal(readFileSync(path, "utf8"), "goodbye");
  });
});
