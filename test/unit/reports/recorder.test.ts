import assert from "node:assert/strict";
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { reportFileRecorders } from "../../../src/service/runs/report-files.ts";
import { appendBounded, downsample, WaitTotals } from "../../../src/reports/timeline/bounded.ts";
import { lowestOf } from "../../../src/reports/timeline/timeline.ts";
import { adopted, deployment, NEW_IMAGE, scenario } from "../../support/model/index.ts";
import { record, SHOP } from "./support.ts";

const statesOf = ({ states }) => states.map(({ state }) => state);
const lowest = ({ workloads }) => Object.fromEntries(workloads.map(({ id, samples }) => [id, lowestOf(samples).ready]));

describe("the recording of a run", () => {
  it("follows each server and workload through a rollout", async () => {
    const sim = await adopted(SHOP);
    const { timeline } = await record(sim, [sim.goal("workers", { rollout: { soak: "1m" } })]);
    const { old, fresh: added } = Object.groupBy(timeline.lanes, ({ isNew }) => (isNew ? "fresh" : "old"));
    assert.deepEqual([timeline.outcome, timeline.resumed, old.length, added.length], ["done", false, 3, 3]);
    for (const lane of added) assert.deepEqual(statesOf(lane), ["booting", "proving", "serving"]);
    for (const lane of old) {
      assert.match(statesOf(lane).join(" "), /^serving( fenced)? draining drained removing( gone)?$/);
      const since = Object.fromEntries(lane.states.map(({ state, at }) => [state, at]));
      assert.ok(since.removing - since.drained >= 60_000, "it is drained for the whole soak");
    }
    assert.equal(old.flatMap(({ podMoveTimes }) => podMoveTimes).length, 10);
    assert.deepEqual(lowest(timeline), {
      "Deployment default/web": 4,
      "Deployment default/solo": 1,
      "StatefulSet default/db": 2,
    });
    assert.equal(timeline.workloads.find(({ id }) => id.endsWith("web")).required, 4);
    assert.match(timeline.waits[0].reason, /to stay healthy for/);
  });

  it("shows a rollback, with its cause", async () => {
    const sim = await adopted({ ...SHOP, images: { [NEW_IMAGE]: { crashes: true } } });
    const { timeline } = await record(sim, [sim.goal("workers")]);
    assert.equal(timeline.outcome, "rolledBack");
    assert.match(timeline.message, /did not recover/);
    assert.ok(timeline.stages.at(-1).rollingBack);
    for (const lane of timeline.lanes) assert.match(statesOf(lane).at(-1), lane.isNew ? /removing|gone/ : /serving/);
  });

  it("does not count a second replica of ours as one that is missing", async () => {
    const sim = await adopted({ pools: { workers: 2 }, workloads: [deployment("solo", 1)] });
    const { timeline } = await record(sim, [sim.goal("workers", { rollout: { surgeSingletons: true } })]);
    assert.deepEqual(lowestOf(timeline.workloads[0].samples), { at: 0, ready: 1, wanted: 1 });
  });

  it("says when it took over from a run that was killed", async () => {
    const sim = await adopted(SHOP);
    await assert.rejects(record(sim, [sim.goal("workers")], { killAt: 15 }));
    const { timeline } = await record(sim, [sim.goal("workers")]);
    assert.deepEqual([timeline.resumed, timeline.lanes.filter(({ isNew }) => isNew).length], [true, 3]);
  });

  it("gives each pool its own servers, a deleted pool included", async () => {
    const sim = await adopted({ pools: { a: 2, b: 1, idle: 1 }, workloads: [deployment("web", 4)] });
    const goals = [sim.goal("a"), sim.goal("b", {}, { kind: "delete" }), sim.adoption("idle")];
    const { timelines } = await record(sim, goals);
    assert.deepEqual(Object.fromEntries(timelines.map(({ pool, lanes }) => [pool, lanes.length])), { a: 4, b: 1 });
  });

  it("makes nothing of an adoption", async () => {
    const sim = scenario(SHOP);
    assert.deepEqual((await record(sim, [sim.adoption("workers")])).timelines, []);
  });
});

describe("the bounds of a recording", () => {
  it("keep the first and last sample, and the briefest outage, of any number", () => {
    let samples = [];
    for (let at = 0; at < 20_000; at++) {
      samples.push({ at, ready: at === 777 ? 0 : 4 + (at % 2), wanted: 5 });
      if (samples.length > 20) samples = downsample(samples, 10);
      assert.ok(samples.length <= 20);
    }
    assert.deepEqual([samples[0].at, lowestOf(samples).at, samples.at(-1).at], [0, 777, 19_999]);
  });

  it("keep the end of a full list true", () => {
    const list = [];
    for (const item of "abcde") appendBounded(list, item, 3);
    assert.deepEqual(list, ["a", "b", "e"]);
  });

  it("keep the longest wait among thousands", () => {
    const waits = new WaitTotals();
    waits.setReason("the long one", 0);
    for (let at = 5000; at < 10_000; at++) waits.setReason(`pod ${at}`, at);
    assert.deepEqual(waits.longest(1), [{ reason: "the long one", ms: 5000 }]);
    assert.ok(waits.longest(Infinity).length <= 200);
  });
});

describe("the report's file", () => {
  let cwd;
  beforeEach(() => void (cwd = mkdtempSync(join(tmpdir(), "node-rollout-report-"))));
  afterEach(() => rmSync(cwd, { recursive: true }));

  async function rollWith(env) {
    const sim = await adopted({ pools: { workers: 1 } });
    const concluding = Promise.withResolvers();
    // The virtual clock cannot wait for a real file, so the notice is awaited here.
    const eventRecorders = (clock) => {
      const [eventRecorder] = reportFileRecorders({ cwd, env, access: { cluster: "prod" } }, clock);
      const onOutcome = eventRecorder.onOutcome.bind(eventRecorder);
      return [Object.assign(eventRecorder, { onOutcome: async (...args) => concluding.resolve(onOutcome(...args)) })];
    };
    await record(sim, [sim.goal("workers")], { eventRecorders });
    return concluding.promise;
  }

  it("is named in a notice", async () => {
    const notice = await rollWith({});
    assert.match(notice, /^Report of pool workers: \.node-rollout\/reports\/workers-\d{8}T\d{6}Z-\w{4}\.html$/);
    assert.match(readFileSync(join(cwd, notice.split(": ")[1]), "utf8"), /Pool workers.*completed[^]*Cluster prod/);
  });

  it("goes where the variable says", async () => {
    await rollWith({ NODE_ROLLOUT_REPORT_DIR: join(cwd, "a/b") });
    assert.equal(readdirSync(join(cwd, "a/b")).length, 1);
  });

  it("is only a notice when it cannot be written", async () => {
    writeFileSync(join(cwd, ".node-rollout"), "");
    assert.match(await rollWith({}), /^The report of pool workers was not saved: .*Set NODE_ROLLOUT_REPORT_DIR/);
  });
});
