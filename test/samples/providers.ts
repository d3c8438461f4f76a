/** A settled pool as the plugin and the Terraform provider have it, each in a state of its own. */
import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import type { Sandbox } from "../sandbox/index.ts";
import { QUICK_START } from "../sandbox/pulumi/environment.ts";
import { Stack } from "../sandbox/pulumi/stack.ts";
import { UP } from "../support/e2e.ts";
import { APPLY, fromCheckout, SOURCE, startTofu } from "../support/tofu.ts";

async function succeeds(command: Promise<{ code: number; output: string }>) {
  const { code, output } = await command;
  assert.equal(code, 0, output);
}

async function plugin({ dir, env }: Sandbox, settings: object) {
  const programDir = mkdtempSync(join(dir, "yaml-"));
  const workers = { type: "node-rollout:NodePool", properties: { cluster: "prod", ...settings } };
  writeFileSync(join(programDir, "Pulumi.yaml"), stringify({ name: "nodes", runtime: "yaml", resources: { workers } }));
  const stack = await Stack.create({ programDir, env: { ...QUICK_START, ...env } });
  return {
    apply: () => succeeds(stack.run(UP)),
    async readState() {
      const state = await stack.exportState();
      // Pulumi's YAML host gives the path at which it was built.
      for (const resource of state.deployment.resources) delete resource.sourcePosition;
      return state;
    },
    async writeState(state: object) {
      const file = join(stack.folder, "imported.json");
      writeFileSync(file, JSON.stringify(state));
      await succeeds(stack.run(["stack", "import", "--file", file]));
    },
    expectNoChanges: () => succeeds(stack.run([...UP, "--refresh", "--expect-no-changes"])),
    close: () => stack.dispose(),
  };
}

function terraformProvider({ dir, env }: Sandbox, settings: object) {
  const cwd = mkdtempSync(join(dir, "tofu-"));
  const terraform = { required_providers: { noderollout: { source: SOURCE } } };
  const workers = { cluster: "prod", name: "workers", owner: "samples", ...settings };
  writeFileSync(join(cwd, "main.tf.json"), JSON.stringify({ terraform, resource: { noderollout_pool: { workers } } }));
  const tofu = (args: string[]) => succeeds(startTofu(cwd, args, { ...env, ...fromCheckout(cwd) }).done);
  const stateFile = join(cwd, "terraform.tfstate");
  return {
    apply: () => tofu(APPLY),
    readState: () => JSON.parse(readFileSync(stateFile, "utf8")),
    writeState: (state: object) => writeFileSync(stateFile, JSON.stringify(state)),
    expectNoChanges: () => tofu(["plan", "-detailed-exitcode"]),
    close: () => undefined,
  };
}

export const PROVIDERS = { plugin, "terraform-provider": terraformProvider };
