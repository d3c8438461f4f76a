import assert from "node:assert/strict";
import { compactJournal } from "../../../../src/clients/mailbox/truncate.ts";
import { historyAfter } from "../../../../src/engine/decide/history/records.ts";
import { Runner } from "../../../../src/engine/runner.ts";
import { evaluateCommand } from "../../../../src/service/control/command-results.ts";
import {
  adopted,
  goalOf,
  launch,
  NEW_IMAGE,
  OLD_IMAGE,
  planAhead,
  recorder,
  roll,
} from "../../../support/model/index.ts";
import { assertKind, journalOf, shop } from "../support.ts";

const BAD = { image: "image-bad" };
const cluster = () =>
  adopted({ pools: { workers: 3 }, workloads: shop(), images: { "image-bad": { node: "neverReady" } } });
const steps = ({ journal }) => journal.history.map(({ outcome, from, to }) => [outcome, from?.image, to?.image]);
const ADOPTION = ["completed", undefined, OLD_IMAGE];
const HOLD = { rollout: { approval: true, whenHeld: "return" } };

const NO_RUNNER = { runner: undefined, commands: new Map() };

/** Gives a command as the `node-rollout` command does while nothing runs. */
function give(sim, kind) {
  const { effect, operation } = evaluateCommand(kind, journalOf(sim), NO_RUNNER);
  assert.equal(effect, "given");
  return new Map([["workers", { kind, id: kind, operation, by: "ana" }]]);
}

function runAs(sim, runner, goal, commands = new Map()) {
  const { ports, signal } = sim.runner();
  const control = { watch: async (onChange) => onChange(commands) };
  return sim.clock.run(new Runner({ ...ports, runner, control }, { cluster: "model", signal }).join(goal, recorder()));
}

describe("a pool's history, on the model", () => {
  it("records an adoption, a rollout and a rollback, and no run that changes nothing", async () => {
    const sim = await cluster();
    await roll(sim, sim.goal("workers"));
    await roll(sim, sim.goal("workers"));
    const outcome = await roll(sim, sim.goal("workers", BAD));
    assert.deepEqual(steps(outcome), [
      ADOPTION,
      ["completed", OLD_IMAGE, NEW_IMAGE],
      ["rolledBack", NEW_IMAGE, BAD.image],
    ]);
    const [, good, bad] = outcome.journal.history;
    assert.deepEqual([good.runs, good.nodesAdded, good.nodesRemoved], [1, 3, 3]);
    assert.equal(bad.reason, outcome.reason);
    assert.match(bad.cause, /not Ready/);
    // The agent's mailbox gets only the changes of image, by which its client tells a return to an earlier one.
    const reported = JSON.parse(compactJournal(outcome.journal)).history;
    assert.deepEqual(
      reported.map(({ from, to, by, cause }) => [from.imageId, to.imageId, by, cause]),
      [[OLD_IMAGE, NEW_IMAGE, undefined, undefined]],
    );
  });

  it("records a creation, and keeps it through a rename", async () => {
    const sim = await cluster();
    await roll(sim, goalOf("batch", { size: 1 }));
    const renamed = await roll(sim, goalOf("jobs", { size: 1, renamedFrom: "batch" }));
    assert.deepEqual(steps(renamed), [["completed", undefined, NEW_IMAGE]]);
  });

  it("adds up the runs of a rollout that was killed", async () => {
    const sim = await cluster();
    const goal = sim.goal("workers", { rollout: { soak: "10m", canarySoak: "5m" } });
    const { kill } = launch(sim, [goal]);
    while (sim.checker.record().moves === 0) await sim.clock.advance(1000);
    await sim.clock.advance(120_000);
    kill();
    const { journal } = await roll(sim, goal);
    const { runs, podsMoved } = journal.history.at(-1);
    assert.deepEqual([runs, podsMoved], [2, sim.checker.record().moves]);
    assert.deepEqual([journal.last.runs, journal.last.podsMoved], [runs, podsMoved]);
  });

  it("records a rollout that a third image supersedes, and one that the config takes back", async () => {
    const sim = await cluster();
    assertKind(await roll(sim, sim.goal("workers", HOLD)), "held");
    assertKind(await roll(sim, sim.goal("workers", { ...HOLD, image: "image-third" })), "held");
    const outcome = await roll(sim, sim.goal("workers", { image: OLD_IMAGE }));
    assert.deepEqual(steps(outcome), [
      ADOPTION,
      ["superseded", OLD_IMAGE, NEW_IMAGE],
      ["rolledBack", OLD_IMAGE, "image-third"],
    ]);
    assert.equal(outcome.journal.history.at(-1).cause, undefined);
  });

  it("names each runner, and who approved", async () => {
    const sim = await cluster();
    await runAs(sim, "monday", sim.goal("workers", HOLD));
    const { journal } = await runAs(sim, "tuesday", sim.goal("workers", HOLD), give(sim, "resume"));
    const { by, approvedBy, podsMoved } = journal.history.at(-1);
    assert.deepEqual([by, approvedBy, podsMoved], [["monday", "tuesday"], "ana", sim.checker.record().moves]);
  });

  it("obeys a command that was given while the rollout was held before its start", async () => {
    const sim = await cluster();
    const hour = (new Date(sim.clock.now()).getUTCHours() + 6) % 24;
    const windows = [{ start: `0 ${hour} * * *`, duration: "2h", timeZone: "UTC" }];
    const goal = sim.goal("workers", { rollout: { windows, whenHeld: "return" } });
    assertKind(await runAs(sim, "ci", goal), "held");
    const pause = { ...NO_RUNNER, commands: give(sim, "pause") };
    assert.equal(evaluateCommand("pause", journalOf(sim), pause).text, "Pool workers is paused already, by ana.");
    const commands = give(sim, "abort");
    assertKind(await runAs(sim, "ci", goal, commands), "held");
    await sim.clock.advance(6 * 3_600_000);
    const { journal } = await runAs(sim, "ci", goal, commands);
    const { outcome, abortedBy, podsMoved } = journal.history.at(-1);
    assert.deepEqual([outcome, abortedBy, podsMoved], ["rolledBack", "ana", 0]);
  });

  it("promises no later effect of a needless command", async () => {
    const sim = await cluster();
    await runAs(sim, "ci", sim.goal("workers", HOLD));
    const { text } = evaluateCommand("pause", journalOf(sim), { ...NO_RUNNER, commands: give(sim, "pause") });
    assert.equal(text, "Pool workers is paused already, by ana.");
  });

  it("refuses a generation after two rollbacks, until its revision changes", async () => {
    const sim = await cluster();
    assertKind(await roll(sim, sim.goal("workers", BAD)), "rolledBack");
    assertKind(await roll(sim, sim.goal("workers", BAD)), "rolledBack");
    const { fieldErrors } = await roll(sim, sim.goal("workers", BAD));
    assert.equal(fieldErrors[0].reason, "RolledBack");
    assert.match(fieldErrors[0].message, /rolled back twice.*set revision/);
    assert.match(JSON.stringify(await planAhead(sim, sim.goal("workers", BAD))), /rolled back twice/);
    assertKind(await roll(sim, sim.goal("workers", { image: OLD_IMAGE })), "done");
    assertKind(await roll(sim, sim.goal("workers", { ...BAD, revision: "2" })), "rolledBack");
  });

  it("does not count the rollbacks that touched no node", async () => {
    const sim = await cluster();
    const goal = sim.goal("workers", { rollout: { soak: "0" }, hooks: { preRollout: [{ run: ["typo"] }] } });
    sim.world.hooks.script = () => ({ failure: "There is no such command." });
    for (let run = 0; run < 3; run++) assertKind(await roll(sim, goal), "rolledBack");
  });

  it("does not count the rollbacks that the config asked for", async () => {
    const sim = await cluster();
    for (let turn = 0; turn < 2; turn++) {
      assertKind(await roll(sim, sim.goal("workers", HOLD)), "held");
      assertKind(await roll(sim, sim.goal("workers", { image: OLD_IMAGE })), "done");
    }
    assertKind(await roll(sim, sim.goal("workers")), "done");
  });

  it("stays bounded, and lets neither resizes nor failures push out the present generation", () => {
    const template = (hash, size = 1) => ({ hash, size, nodeLabels: {}, taints: [] });
    let journal = { settled: template("a") };
    const end = (fields) => {
      const operation = { id: "x", startedAt: 0, stage: "closing", changesServers: true, removed: 0, ...fields };
      journal = { settled: operation.target, history: historyAfter(journal, operation, 0) };
    };
    end({ target: template("b") });
    for (let turn = 2; turn < 50; turn++) {
      end({ target: template("b", turn) });
      end({ target: template("b", turn), rollback: { from: template(`bad-${turn}`), cause: "bad" } });
    }
    assert.equal(journal.history.length, 26);
    assert.deepEqual([journal.history[0].from.hash, journal.history[0].to.hash], ["a", "b"]);
  });
});
