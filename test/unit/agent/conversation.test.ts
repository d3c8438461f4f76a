import assert from "node:assert/strict";
import {
  requestSlot,
  HEARTBEAT_SLOT,
  COMMAND_SLOT,
  COMMAND_REPLY_SLOT,
} from "../../../src/clients/mailbox/messages.ts";
import { agentWarnings } from "../../../src/service/agent-client/request-state.ts";
import { waitingProgress } from "../../../src/engine/decide/progress.ts";
import { RolloutError } from "../../../src/lib/errors.ts";
import { until } from "../../sandbox/until.ts";
import { journal } from "../service/world.ts";
import { Bench, OWNER, settingsOf } from "./bench.ts";

describe("Pulumi's side and the agent", () => {
  let bench: Bench;
  beforeEach(async () => {
    bench = new Bench();
    bench.journal = { ...journal(), owner: OWNER };
    await bench.start();
  });
  afterEach(() => bench.close());

  /** A rollout that `pulumi up` has left to the agent. */
  async function handOver(image = "new", options = {}) {
    const nth = bench.runs.length + 1;
    const up = bench.ask(image, { wait: false, ...options });
    const run = await bench.begin(nth);
    assert.equal((await up).underWay, true);
    return run;
  }

  async function end(run, kind, rest = {}) {
    run.end(kind, rest);
    await until("the result", async () => (await bench.report(run.request.spec.name))?.job.result);
  }

  it("run a request with the agent's own hooks, and relay its progress and outcome", async () => {
    const up = bench.ask("new");
    const run = await bench.begin(1);
    assert.deepEqual([run.request.spec.image, run.request.spec.hooks.preDrain[0].run], ["new", ["./own.sh"]]);
    run.observer.notice("info", "A word.");
    await until("the progress", () => up.said.includes("draining") && up.said.includes("A word."));
    run.end("done");
    const { kind, nodes, journal: told } = await up;
    assert.deepEqual([kind, nodes, told.settled.group], ["done", ["node-0"], bench.journal.settled.group]);
  });

  it("let the update return at a hold, which the agent waits out", async () => {
    const settings = settingsOf("new", { rollout: { whenHeld: "return" } });
    const up = bench.ask("new", { settings, returnsWhenHeld: true });
    const run = await bench.begin(1);
    run.observer.progress({ ...waitingProgress("AwaitingApproval", "approval"), phase: "paused" });
    assert.partialDeepStrictEqual(await up, { kind: "held", reason: "AwaitingApproval" });
    assert.equal(run.request.spec.rollout.whenHeld, "wait");
    await end(run, "done");
    assert.deepEqual([(await bench.ask("new", { settings })).kind, bench.runs.length], ["done", 1]);
  });

  for (const [path, extra] of [
    ["hooks", { hooks: { preDrain: [{ run: ["./other.sh"] }] } }],
    ["nova.userData", { nova: { networks: ["private"], userData: "#!/bin/sh" } }],
    ["controlPlane", { controlPlane: { externalEtcd: true } }],
    ["fromTheFuture", { fromTheFuture: 1 }],
  ]) {
    it(`refuse a request that brings ${path}`, async () => {
      const { fieldErrors } = await bench.ask("new", { settings: settingsOf("new", extra) });
      assert.deepEqual([fieldErrors[0].path, bench.runs], [path, []]);
      assert.match(fieldErrors[0].message, /release 1\.2\.3/);
    });
  }

  it("leave a pool alone that the agent's spec does not list", async () => {
    assert.match((await bench.ask("new", { pool: "other" })).fieldErrors[0].message, /does not list pool other/);
    const ask = {
      format: 1,
      id: "x",
      seq: 1,
      action: "apply",
      owner: OWNER,
      settings: settingsOf("new"),
      followers: [],
    };
    await bench.mailbox.put(await bench.mailbox.read(), requestSlot("other"), ask);
    await bench.settle();
    assert.deepEqual(bench.runs, []);
  });

  it("repeat writes that were lost", async () => {
    const lost = new Set();
    bench.loses = (keys) => {
      const slot = keys[0].split(":").at(-2);
      return !lost.has(slot) && Boolean(lost.add(slot));
    };
    const up = bench.ask("new");
    (await bench.begin(1)).end("done");
    assert.equal((await up).kind, "done");
    assert.ok(lost.has("ask") && lost.has("report"));
  });

  it("take no earlier answer for that to a new request", async () => {
    await end(await handOver("first"), "done");
    const up = bench.ask("second");
    (await bench.begin(2)).end("stopped", { reason: "BlockedByPDB", message: "A budget blocks.", next: "rerun" });
    const { reason, message, next } = await up;
    assert.deepEqual([reason, message, next], ["BlockedByPDB", "A budget blocks.", "rerun"]);
  });

  it("report a failure that nobody waited for once, and try again only when asked again", async () => {
    await end(await handOver(), "rolledBack", { message: "The image is bad." });
    await bench.stop();
    await bench.start();
    await bench.settle();
    assert.match(
      agentWarnings(await bench.mailbox.read(), "workers", Date.now(), 1e6).join(),
      /failed.*The image is bad/,
    );
    assert.equal((await bench.ask("new", { wait: false })).kind, "rolledBack");
    assert.equal(bench.runs.length, 1);
    assert.deepEqual(agentWarnings(await bench.mailbox.read(), "workers", Date.now(), 1e6), []);
    await handOver();
  });

  it("mention that failure if the config has moved on", async () => {
    await end(await handOver(), "rolledBack", { message: "The image is bad." });
    assert.match(
      await until(
        "a warning",
        (
          (up) => () =>
            up.said[0]
        )(bench.ask("fixed")),
      ),
      /The image is bad/,
    );
  });

  it("collect a success that nobody waited for, with no new run", async () => {
    await end(await handOver(), "done");
    const { kind, underWay } = await bench.ask("new", { wait: false });
    assert.deepEqual([kind, underWay, bench.runs.length], ["done", undefined, 1]);
  });

  it("let a second run follow the same rollout", async () => {
    const run = await handOver();
    const second = bench.ask("new");
    await until("the progress", () => second.said.includes("draining"));
    run.end("done");
    assert.deepEqual([(await second).kind, bench.runs.length], ["done", 1]);
  });

  it("let another config redirect it, and leave the other pools running", async () => {
    const other = await handOver("new", { pool: "plane" });
    const first = bench.ask("new");
    await bench.begin(2);
    await until("the progress", () => first.said.includes("draining"));
    void bench.ask("third");
    assert.match((await first).message, /newer request/);
    await bench.run(3);
    await bench.settle();
    const runs = bench.runs.map(({ request: { spec }, signal }) => [spec.name, spec.image, signal.aborted]);
    assert.deepEqual(runs, [
      ["plane", "new", false],
      ["workers", "new", true],
      ["workers", "third", false],
    ]);
    assert.equal(other.isInterrupted, false);
  });

  it("start the successor of the only pool once its cancellation has ended, and keep polling meanwhile", async () => {
    bench.cancelsAtOnce = false;
    const first = await handOver();
    const up = bench.ask("third");
    await until("the cancellation", () => first.signal.aborted);
    await bench.settle();
    assert.equal(bench.runs.length, 1);
    first.reject(new RolloutError("Interrupted", "cancelled"));
    const second = await bench.begin(2);
    second.end("done");
    assert.deepEqual([(await up).kind, second.request.spec.image], ["done", "third"]);
  });

  it("go back to the rollout under way if the engine refuses its successor", async () => {
    await handOver();
    const up = bench.ask("third");
    (await bench.run(2)).end("refused", {
      fieldErrors: [{ path: "size", message: "No quota.", reason: "QuotaExceeded" }],
    });
    assert.deepEqual((await up).fieldErrors, [{ path: "size", message: "No quota.", reason: "QuotaExceeded" }]);
    assert.equal((await bench.run(3)).request.spec.image, "new");
  });

  it("keep a refusal's field errors under the key that every release reads", async () => {
    const errors = [{ path: "size", message: "No quota.", reason: "QuotaExceeded" }];
    const up = bench.ask("new");
    (await bench.run(1)).end("refused", { fieldErrors: errors });
    await up;
    const stored = { kind: "refused", faults: errors };
    assert.deepEqual((await bench.report()).reply.result, stored);
    assert.deepEqual(JSON.parse(bench.ledger).pools.workers.reply.result, stored);
  });

  it("are not disturbed by another stack, nor by the delete of a replaced resource", async () => {
    const run = await handOver();
    const rival = await bench.ask("third", { owner: { ...OWNER, id: "two", scope: "org/project/test" } });
    assert.match(rival.fieldErrors[0].message, /already belongs to workers in org\/project\/prod/);
    assert.equal((await bench.ask("old", { action: "delete", owner: { ...OWNER, id: "zero" } })).kind, "done");
    await end(run, "done");
    assert.equal(bench.runs.length, 1);
  });

  it("hold a pool back behind its leader, and start it only if that succeeds", async () => {
    const followers = [{ name: "workers" }];
    const leader = await handOver("new", { pool: "plane", followers });
    assert.equal((await bench.ask("new", { wait: false })).underWay, true);
    await end(leader, "rolledBack", { message: "No quorum." });
    assert.match((await bench.ask("new")).message, /waits for pool plane, which has failed/);

    const again = await handOver("fixed", { pool: "plane", followers });
    await bench.ask("new", { wait: false });
    assert.equal(bench.runs.length, 2);
    again.end("done");
    assert.equal((await bench.run(3)).request.spec.name, "workers");
  });

  it("go on under a successor, even if the mailbox's server is gone", async () => {
    const up = bench.ask("new");
    await bench.begin(1);
    await until("the progress", () => up.said.includes("draining"));
    await bench.stop();
    bench.servers.delete((await bench.mailbox.read()).server);
    await bench.start();
    (await bench.begin(2)).end("done");
    assert.equal((await up).kind, "done");
  });

  it("do not repeat a rollback that ended as the agent died", async () => {
    await handOver();
    await bench.stop();
    const figures = { seconds: 1, nodesAdded: 0, nodesRemoved: 2, podsMoved: 0 };
    bench.journal.last = { outcome: "rolledBack", startedAt: "just now", cause: "The image is bad.", ...figures };
    await bench.start();
    assert.match((await bench.ask("new")).message, /The image is bad/);
    assert.equal(bench.runs.length, 1);
  });

  it("do not act on an old request after the ledger is lost", async () => {
    await end(await handOver(), "done");
    await bench.stop();
    bench.ledger = undefined;
    await bench.start();
    await bench.settle();
    assert.equal(bench.runs.length, 1);
  });

  it("resume after outages, but not for ever", async () => {
    const up = bench.ask("new");
    for (let nth = 1; nth <= 8; nth++)
      (await bench.begin(nth)).reject(new RolloutError("KubernetesUnreachable", "No contact."));
    assert.deepEqual([(await up).kind, (await up).message, bench.runs.length], ["stopped", "No contact.", 8]);
  });

  it("withdraw a request that an agent that is down has not taken up", async () => {
    await bench.stop();
    await assert.rejects(bench.ask("new", { timeout: 30 }), /has not taken up .* so it is withdrawn/);
    await bench.start();
    await bench.settle();
    assert.deepEqual(bench.runs, []);
  });

  for (const [what, isRestarted] of [
    ["", false],
    [", nor does a successor", true],
  ]) {
    it(`do not start a request that was withdrawn before it could be answered${what}`, async () => {
      bench.loses = ([key]) => key.includes(":report:");
      const up = bench.ask("new");
      await until("the request to be recorded", () => bench.ledger.includes("workers"));
      bench.skewMs = 3_600_000;
      await assert.rejects(up, /so it is withdrawn/);
      if (isRestarted) await bench.stop();
      bench.loses = () => false;
      if (isRestarted) await bench.start();
      await bench.settle();
      assert.deepEqual(bench.runs, []);
    });
  }

  it("keep to the rollout under way if its successor was withdrawn while the ledger could not be saved", async () => {
    const run = await handOver();
    bench.isLedgerDown = true;
    const up = bench.ask("third");
    await until("the request", async () => (await bench.mailbox.read()).get(requestSlot("workers")).seq === 2);
    await bench.settle();
    bench.skewMs = 3_600_000;
    await assert.rejects(up, /so it is withdrawn/);
    bench.isLedgerDown = false;
    await bench.settle();
    await end(run, "done");
    assert.equal(bench.runs.length, 1);
  });

  it("do not call a request withdrawn that the agent takes up at the last moment", async () => {
    await bench.stop();
    const { remove } = bench.store;
    bench.store.remove = async (...args) => {
      bench.store.remove = remove;
      await bench.start();
      await bench.begin(1);
      await remove(...args);
    };
    const up = bench.ask("new", { timeout: 30 });
    await until("the progress", () => up.said.includes("draining"));
    bench.runs[0].end("done");
    assert.equal((await up).kind, "done");
  });

  for (const [path, options] of [
    ["controlPlane", { isControlPlane: true }],
    ["nova", { settings: settingsOf("new", { nova: { networks: ["private"] } }) }],
  ]) {
    it(`refuse a pool with ${path} that has none in the agent's spec`, async () => {
      const { fieldErrors } = await bench.ask("new", options);
      assert.deepEqual([fieldErrors[0].path, bench.runs], [path, []]);
      assert.match(fieldErrors[0].message, /not under pools\.workers in the agent's spec/);
    });
  }

  it("do not write over what another replica has taken on meanwhile", async () => {
    await handOver();
    await until("the ledger", () => bench.ledger.includes('"begun":true'));
    const theirs = (bench.ledger = bench.ledger.replace('"image":"new"', '"image":"third"'));
    await bench.leaderLoop;
    assert.equal(bench.ledger, theirs);
    await bench.start();
    assert.equal((await bench.run(2)).request.spec.image, "third");
  });

  it("stop the work when the agent stops leading, even while the mailbox hangs", async () => {
    const run = await handOver();
    const hang = Promise.withResolvers();
    let isHanging = false;
    bench.store.read = () => ((isHanging = true), hang.promise);
    await until("a read", () => isHanging);
    const stopping = bench.stop();
    await until("the engine to stop", () => run.isInterrupted);
    hang.resolve({});
    await stopping;
  });

  it("do not take a dead agent's last word for a rollout under way", async () => {
    await handOver();
    await bench.stop();
    bench.skewMs = 3_600_000;
    const up = bench.ask("new", { wait: false });
    await until("the progress", () => up.said.includes("draining"));
    bench.skewMs *= 2;
    assert.match((await up).message, /has been silent for 10m/);
  });

  it("say so if there is no agent, or one of another format", async () => {
    await bench.stop();
    const snapshot = await bench.mailbox.read();
    for (const [format, advice] of [
      [0, /Upgrade the agent's image/],
      [2, /Upgrade pulumi-node-rollout here/],
    ]) {
      await bench.mailbox.put(snapshot, HEARTBEAT_SLOT, { ...snapshot.get(HEARTBEAT_SLOT), formats: [format] });
      assert.match((await bench.ask("new")).fieldErrors[0].message, advice);
    }
    await bench.mailbox.clear(await bench.mailbox.read());
    await assert.rejects(bench.ask("new", { timeout: 10 }), /No agent has made itself known for cluster prod/);
  });

  it("pass a command on once, and only to the rollout that it was meant for", async () => {
    await handOver();
    const { id } = (await bench.report()).job;
    for (const job of ["an earlier one", id]) {
      const command = { format: 1, id: job, kind: "abort", by: "ops", jobs: { workers: job } };
      await bench.mailbox.put(await bench.mailbox.read(), COMMAND_SLOT, command);
      await until("the reply", async () => (await bench.mailbox.read()).get(COMMAND_REPLY_SLOT)?.id === job);
    }
    await bench.settle();
    assert.deepEqual(
      bench.commands.map(({ kind, pools }) => [kind, pools]),
      [["abort", ["workers"]]],
    );
  });
});
