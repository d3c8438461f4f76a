/** What the end-to-end tests share: a sandbox, a stack of the real `pulumi`, and the checks that follow each command. */
import assert from "node:assert/strict";
import { nodeNameOf } from "../sandbox/cluster/index.ts";
import {
  type NovaScenario,
  type NovaScenarioOptions,
  type Sandbox,
  type SandboxOptions,
  type Scenario,
  type ScenarioOptions,
} from "../sandbox/index.ts";
import { QUICK_START } from "../sandbox/pulumi/environment.ts";
import { Stack } from "../sandbox/pulumi/stack.ts";
import { isMaster } from "../sandbox/referee/index.ts";
import { useSandbox } from "./shared-sandbox.ts";
import { StackRig } from "./stack-rig.ts";

export { type CommandOptions, DESTROY, POOL_LABEL, sorted, UP } from "./stack-rig.ts";

export const TIMING = { bootMs: 200, removeMs: 100, podStartMs: 100, podStopMs: 50, detachMs: 50 };

/** A pool's config, with no soak unless it asks for one. */
export const pool = (image: string, size: number, { rollout = {}, ...rest }: Record<string, unknown> = {}) => ({
  image,
  flavor: "m1.large",
  size,
  rollout: { soak: "0s", ...rollout },
  ...rest,
});

export class Rig extends StackRig {
  sandbox: Sandbox;
  /** One of these two is set, by `begin` or by `beginNova`. */
  scenario: Scenario;
  nova: NovaScenario;

  get site() {
    const { referee, env, cluster } = this.sandbox;
    return { referee, env, api: cluster.api };
  }

  /** A fresh cluster and an empty stack. */
  async begin(options: ScenarioOptions): Promise<void> {
    await this.stack?.dispose();
    this.nova = undefined;
    [this.scenario, this.stack] = await Promise.all([
      this.sandbox.scenario({ ...options, timing: { ...TIMING, ...options.timing } }),
      Stack.create({ env: { ...QUICK_START, ...this.sandbox.env } }),
    ]);
  }

  /** The same for a cluster that Magnum knows nothing of. */
  async beginNova(options: NovaScenarioOptions = {}): Promise<void> {
    await this.stack?.dispose();
    this.scenario = undefined;
    [this.nova, this.stack] = await Promise.all([
      this.sandbox.novaScenario({ ...options, timing: { ...TIMING, ...options.timing } }),
      Stack.create({ env: { ...QUICK_START, ...this.sandbox.env } }),
    ]);
  }

  /** The servers that are not masters, each with the name of its Node. */
  workers() {
    const workers = this.sandbox.servers.list().filter((server) => !isMaster(server));
    return workers.map((server) => ({ ...server, node: nodeNameOf(server) }));
  }

  async groups() {
    const groups = await this.sandbox.cloud.groups(this.scenario.clusterId);
    return groups.filter(({ role }) => role !== "master");
  }

  /** The size of each worker group in Magnum. */
  async sizes(): Promise<Record<string, number>> {
    return Object.fromEntries((await this.groups()).map(({ name, count }) => [name, count]));
  }

  /** The pool has `size` labelled nodes, all on the image, and the run has left nothing on any node and no Lease. */
  async assertSettled(name: string, image: string, size: number): Promise<void> {
    const images = (await this.nodeNamesOf(name)).map((node) => this.sandbox.serverOf(node).imageId);
    assert.deepEqual(images, Array(size).fill(image));
    await this.assertNoTrace();
  }
}

/** Gives the enclosing `describe` one sandbox. Steps that build on each other belong in a `story`. */
export function useRig(options?: SandboxOptions): Rig {
  const rig = new Rig();
  useSandbox((sandbox) => (rig.sandbox = sandbox), { options, release: async () => rig.stack?.dispose() });
  return rig;
}

export function assertUntouched({ serversRequested, removals, interruptions, evictions }): void {
  assert.deepEqual(
    { serversRequested, removals, interruptions, evictions },
    { serversRequested: 0, removals: [], interruptions: [], evictions: [] },
  );
}

export function assertWhole({ workloads }): void {
  for (const [id, { ready, desired }] of Object.entries(workloads)) assert.equal(ready, desired, `${id} is not whole`);
}
