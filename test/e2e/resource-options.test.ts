import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Stack } from "../sandbox/pulumi/stack.ts";
import { deployment } from "../sandbox/workloads.ts";
import { assertUntouched, DESTROY, UP, useRig } from "../support/e2e.ts";
import { story } from "../support/independence.ts";
import { startStandIn } from "../support/stand-in.ts";

const ARGUMENT = "looks-like-no-secret";

/** Release 0.1.0 encrypted a command only if it looked like a secret, and never a whole output. */
const asPlainText = (key, value) => {
  if (key === "additionalSecretOutputs") return undefined;
  return value?.plaintext === undefined ? value : JSON.parse(value.plaintext, asPlainText);
};

describe("what Pulumi stores of a pool and a guard", () => {
  const rig = useRig();
  const deleted = [];
  let standIn;

  async function up(options, flags = []) {
    await rig.stack.setConfig({ options, argument: ARGUMENT });
    return rig.run([...UP, ...flags], { env: standIn.env });
  }

  const storedText = async () => JSON.stringify(await rig.stack.exportState());

  before(async () => {
    const groups = ["default-worker", "apps"].map((name) => ({ name, size: 1 }));
    rig.scenario = await rig.sandbox.scenario({ groups, workloads: [deployment("web", { replicas: 2 })] });
    rig.stack = await Stack.create({ programDir: join(import.meta.dirname, "options-program"), env: rig.sandbox.env });
    standIn = await startStandIn(rig.stack, {
      "create Instance": async () => rig.sandbox.serverOf(rig.scenario.nodes["default-worker"][0]).id,
      "delete Instance": async ({ id }) => void deleted.push(id),
    });
  });
  after(() => standIn?.close());

  const test = story("hides commands, and follows protect and retainOnDelete");

  test.step("has no hook's command as plain text", async () => {
    await up({});
    assert.ok(!(await storedText()).includes(ARGUMENT));
  });

  test.step("has none after the first update of a state that had them, which changes nothing else", async () => {
    const { stdout } = await rig.stack.run(["stack", "export", "--show-secrets"]);
    const file = join(rig.stack.folder, "plain.json");
    writeFileSync(file, JSON.stringify(JSON.parse(stdout, asPlainText)));
    await rig.stack.run(["stack", "import", "--file", file]);
    assert.ok((await storedText()).includes(ARGUMENT));

    assertUntouched((await up({}, ["--expect-no-changes"])).record);
    assert.ok(!(await storedText()).includes(ARGUMENT));
  });

  test.step("refuses a destroy under protect, before any drain", async () => {
    await up({ protect: true });
    const { output, record } = await rig.run(DESTROY, { env: standIn.env, fails: true });
    assert.match(output, /protected/);
    assertUntouched(record);
  });

  test.step("lets a destroy under retainOnDelete drain nothing and delete nothing", async () => {
    await up({ retainOnDelete: true });
    assertUntouched((await rig.run(DESTROY, { env: standIn.env })).record);
    assert.deepEqual([deleted, rig.workers().length], [[], 2]);
    assert.deepEqual((await rig.stack.exportState()).deployment.resources ?? [], []);
  });
});
