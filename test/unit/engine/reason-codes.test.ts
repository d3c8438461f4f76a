import assert from "node:assert/strict";
import { Runner } from "../../../src/engine/runner.ts";
import { RolloutError } from "../../../src/lib/errors.ts";
import { adopted, deployment, job, NEW_IMAGE } from "../../support/model/index.ts";
import { journalOf, MINUTE, quick, shop, startWithControl } from "./support.ts";

const pool = (rest = {}) => adopted({ pools: { workers: 3 }, workloads: shop(), ...rest });
const hooks = (event, own = {}) => ({ hooks: { [event]: [{ run: ["true"], ...own }] } });

/** Starts a run, and collects the codes of its waits and warnings, and the problems that become Events. */
function start(sim, goal, overrides = {}) {
  const { ports, signal, kill } = sim.runner();
  const [waits, warnings, events] = [new Set(), [], []];
  const observer = {
    progress({ waitingFor, waitReasons }) {
      assert.equal(waitReasons.length, waitingFor.length);
      for (const reason of waitReasons) waits.add(reason);
    },
    notice: (level, _text, reason) => void (level === "warning" && warnings.push(reason)),
  };
  const eventRecorders = [{ onProblem: async (_pool, problem) => void events.push(problem) }];
  const runner = new Runner({ ...ports, ...overrides, eventRecorders }, { cluster: "model", signal });
  const outcome = runner.join(goal, observer);
  outcome.catch(() => undefined);
  return { outcome, waits, warnings, events, kill };
}

async function run(sim, goal, overrides = {}) {
  const started = start(sim, goal, overrides);
  return { ...started, ...(await sim.clock.run(started.outcome)) };
}

const summaryOf = (events) => events.map(({ kind, reason }) => `${kind} ${reason}`);

describe("reason codes, on the model", () => {
  it("gives each wait of an ordinary rollout its code, and publishes no Event", async () => {
    const sim = await pool();
    const { kind, waits, events } = await run(sim, sim.goal("workers", hooks("preRollout")));
    const expected = [
      "HookRunning",
      "ServerProvisioning",
      "NodeNotRegistered",
      "Draining",
      "Soaking",
      "ServerDeleting",
    ];
    assert.deepEqual([kind, expected.filter((reason) => !waits.has(reason)), events], ["done", [], []]);
  });

  for (const [what, image, reason] of [
    ["never joins", { node: "neverRegisters" }, "NodeNotRegistered"],
    ["never gets Ready", { node: "neverReady" }, "NodeNotReady"],
    ["never starts its DaemonSet pod", { daemonDelayMs: Infinity }, "NodeAddonsNotReady"],
    ["has too new a kubelet", { kubeletVersion: "v1.35.0" }, "KubeletVersionSkew"],
  ]) {
    it(`rolls back with ${reason} when a new node ${what}`, async () => {
      const sim = await pool({ images: { [NEW_IMAGE]: image } });
      const result = await run(sim, sim.goal("workers"));
      assert.deepEqual(
        [result.kind, result.reason, result.next, result.warnings.at(-1), summaryOf(result.events)],
        ["rolledBack", reason, undefined, reason, [`rollback ${reason}`]],
      );
    });
  }

  for (const [what, stored, reason] of [
    ["keeps the code of its cause", "NodeNotReady", "NodeNotReady"],
    ["has no code from an earlier release", undefined, "RolledBack"],
    ["has a code from a later release", "SomethingNew", "RolledBack"],
  ]) {
    it(`finishes an interrupted rollback that ${what}`, async () => {
      const sim = await pool({ images: { [NEW_IMAGE]: { node: "neverReady" } } });
      const first = start(sim, sim.goal("workers"));
      await sim.clock.until(() => journalOf(sim).operation?.rollback);
      first.kill();
      const journal = journalOf(sim);
      assert.equal(journal.operation.rollback.reason, "NodeNotReady");
      journal.operation.rollback.reason = stored;
      sim.world.journals.texts.set("workers", JSON.stringify(journal));
      const result = await run(sim, sim.goal("workers"));
      assert.deepEqual([result.kind, result.reason], ["rolledBack", reason]);
    });
  }

  it("keeps one code from a blocked wait to the stop, and publishes each once", async () => {
    const sim = await pool();
    sim.world.disruption.webhooks.push(({ labels }) => (labels.app === "loose" ? "the webhook says no" : undefined));
    const { kind, reason, next, message, waits, events } = await run(sim, sim.goal("workers", quick()));
    assert.deepEqual(
      [kind, reason, next, waits.has("EvictionRefused"), summaryOf(events)],
      ["stopped", "EvictionRefused", "rerun", true, ["blocked EvictionRefused", "failed EvictionRefused"]],
    );
    assert.doesNotMatch(message, /pulumi/);
  });

  it("stops with BlockedByPDB for a budget that appears after the preflight", async () => {
    const sim = await pool();
    const { outcome } = start(sim, sim.goal("workers", quick()));
    await sim.clock.until(() => journalOf(sim).operation);
    sim.deploy(deployment("strict", 2, { minAvailable: 2, on: ["workers-blue-0", "workers-blue-1"] }));
    assert.partialDeepStrictEqual(await sim.clock.run(outcome), { kind: "stopped", reason: "BlockedByPDB" });
  });

  for (const [reason, workloads, rollout] of [
    ["WaitingForPodCompletion", [job("batch", 1)], { workTimeout: "10m" }],
    ["Interrupted", shop(), { maxRunTime: "10s" }],
  ]) {
    it(`stops with ${reason}, for the next run to go on`, async () => {
      const sim = await pool({ workloads });
      const result = await run(sim, sim.goal("workers", quick(rollout)));
      assert.deepEqual([result.kind, result.reason, result.next], ["stopped", reason, "rerun"]);
    });
  }

  it("publishes a refusal with the code of its field error", async () => {
    const sim = await pool({ workloads: [deployment("strict", 2, { minAvailable: 2 })] });
    const { kind, events } = await run(sim, sim.goal("workers"));
    assert.deepEqual([kind, summaryOf(events)], ["refused", ["refused BlockedByPDB"]]);
    assert.match(events[0].message, /PodDisruptionBudget default\/strict/);
  });

  it("keeps a failed hook's output out of its Event", async () => {
    const sim = await pool();
    const failing = {
      run: async () => ({ ok: false, reason: "HookFailed", message: "The hook failed.", output: "hunter2" }),
    };
    const { reason, events } = await run(sim, sim.goal("workers", hooks("preRollout")), { hooks: failing });
    assert.deepEqual([reason, events], ["HookFailed", [{ kind: "rollback", reason, message: "The hook failed." }]]);
  });

  it("takes the code and the next step of a failed action from its error", async () => {
    const sim = await pool();
    sim.world.calls.intercept(({ kind, phase }) => {
      if (kind === "driver.create" && phase === "before")
        throw new RolloutError("CloudForbidden", "No.", { next: "refresh" });
    });
    const { kind, reason, next } = await run(sim, sim.goal("workers", quick({ onFailure: "pause" })));
    assert.deepEqual([kind, reason, next], ["stopped", "CloudForbidden", "refresh"]);
  });

  it("publishes an error that ends the whole run", async () => {
    const sim = await pool();
    const journal = { readAll: () => Promise.reject(new RolloutError("StateCorrupted", "It is damaged.")) };
    const { outcome, events } = start(sim, sim.goal("workers"), { journal });
    await assert.rejects(sim.clock.run(outcome), { reason: "StateCorrupted" });
    assert.deepEqual(summaryOf(events), ["failed StateCorrupted"]);
  });

  it("names the approval gate, a pause and an abort", async () => {
    const sim = await pool();
    const { outcome, sendCommand, latest } = startWithControl(sim, sim.goal("workers", quick({ approval: true })));
    await sim.clock.advance(30 * MINUTE);
    assert.equal(latest().waitReasons[0], "AwaitingApproval");
    sendCommand("pause");
    await sim.clock.advance(MINUTE);
    assert.equal(latest().waitReasons[0], "Paused");
    sendCommand("abort");
    assert.partialDeepStrictEqual(await sim.clock.run(outcome), { kind: "rolledBack", reason: "Aborted" });
  });
});
