import assert from "node:assert/strict";
import { TimeEstimator } from "../../../src/cli/time-estimator.ts";
import { changedLines, statusLines } from "../../../src/cli/view/status.ts";
import { statusOf } from "../../../src/service/status/cluster-status.ts";
import { evaluateCommand } from "../../../src/service/control/command-results.ts";
import { node } from "../../support/objects.ts";

const target = { group: "green", imageId: "new", size: 2 };
const journalWith = (changes) => ({
  pool: "w",
  owner: { scope: "s" },
  inherited: { labels: {} },
  generations: [{ group: "blue" }, { group: "green" }],
  settled: { group: "blue", imageId: "old", size: 2 },
  operation: changes && {
    id: "op",
    startedAt: 0,
    stage: "moving",
    target,
    established: [],
    surplus: [],
    removals: [],
    removed: 0,
    ...changes,
  },
});
const marked = (name, step, rest = {}) =>
  node(name, {
    annotations: {
      "node-rollout/mark": JSON.stringify({ version: 1, pool: "w", step, since: 0, cordoned: rest.cordoned }),
    },
    ...rest,
  });
const group = (name, imageId, names, controlPlane = false) => [
  name,
  {
    name,
    imageId,
    controlPlane,
    members: names.map((each) => ({ id: `server-${each}`, name: each, status: "running" })),
  },
];
const publishedFor = (pool) => ({
  at: 5,
  pools: new Map([
    [
      pool,
      { phase: "draining", podsLeft: 3, rollingBack: false, oldNodes: { drained: 1 }, waitingFor: ["budget web"] },
    ],
  ]),
});
const inputOf = (operation, rest = {}) => ({
  journals: new Map([["w", journalWith(operation)]]),
  runner: { identity: "vm", publishedStatus: publishedFor("w") },
  commands: new Map(),
  podsLeftByNode: new Map([["b1", 0]]),
  nodes: [
    marked("b1", "draining", { cordoned: true }),
    marked("b2", "fenced", { taints: [{ key: "node-rollout/leaving", effect: "PreferNoSchedule" }] }),
    marked("g1", "serving"),
    node("other", { cordoned: true }),
  ],
  cloud: {
    groups: new Map([
      group("blue", "old", ["b1", "b2"]),
      group("green", "new", ["g1", "g2"]),
      group("master", "old", ["m"], true),
    ]),
  },
  ...rest,
});
const withCommand = (kind, operation = "op") => ({
  commands: new Map([["w", { kind, id: "1", operation, by: "ops" }]]),
});
const linesOf = (seen, display = {}) => statusLines(statusOf("prod", seen), { isInteractive: false, ...display });

describe("status", () => {
  it("shows each node, the wait and the old image's users", () => {
    assert.deepEqual(linesOf(inputOf({})), [
      "Cluster prod: run by vm",
      "",
      "w: 33% draining; 1/2 new nodes proven; 1/2 old drained, 0 removed; 3 pods left",
      "  waiting: budget web",
      "  b1  old   drained",
      "  b2  old   fenced",
      "  g1  new   serving",
      "  g2  new   booting",
      "",
      "Old images, and what still uses them:",
      "  old: blue (2 servers), master (control plane, 1 server)",
    ]);
  });

  for (const [what, runner] of [
    ["no runner", undefined],
    ["a runner busy with another pool", { identity: "vm", publishedStatus: publishedFor("x") }],
  ]) {
    it(`lists our own taints under ${what}`, () => {
      const { pools, fences } = statusOf("prod", inputOf({}, { runner }));
      assert.equal(pools[0].state, "stopped");
      assert.deepEqual(
        fences.map(({ node, taint, cordoned }) => [node, taint, cordoned]),
        [
          ["b1", undefined, true],
          ["b2", "soft", false],
        ],
      );
    });
  }

  it("counts the pods of a node that is not empty yet", () => {
    assert.ok(
      linesOf(inputOf({}, { podsLeftByNode: new Map([["b1", 2]]) })).includes("  b1  old   draining, 2 pods left"),
    );
  });

  it("takes the runner's count where pods were not counted", () => {
    assert.equal(statusOf("prod", inputOf({}, { podsLeftByNode: new Map() })).pools[0].progress.oldNodes.drained, 1);
  });

  it("counts a server that has gone while its removal is still journalled", () => {
    const removals = [{ serverId: "server-b0", group: "blue", nodeName: "b0", sizeAfter: 2 }];
    const [{ progress }] = statusOf("prod", inputOf({ removals })).pools;
    assert.deepEqual(progress.oldNodes, { drained: 2, removed: 1, total: 3 });
  });

  it("falls back on node states without the cloud", () => {
    const { nodes } = statusOf("prod", inputOf({}, { cloud: undefined })).pools[0];
    assert.deepEqual(
      nodes.map(({ name, role }) => `${name} ${role}`),
      ["b1 old", "b2 old", "g1 new"],
    );
  });

  it("fits a screen, keeping the busy nodes", () => {
    const lines = linesOf(inputOf({}), { isInteractive: true, rows: 10 });
    assert.match(lines.join("\n"), /\[#{6}-{14}\].*g2 {2}new {3}booting\n {2}and 3 more/s);
    assert.ok(lines.length < 10);
  });

  it("logs only what has changed, under its heading", () => {
    assert.deepEqual(changedLines(["a", "", "b", " 1", " 2"], ["a", "", "b", " 1", " 3"]), ["b", " 3"]);
  });

  it("counts an estimate down, forecasts once a minute, and trusts none for another rollout", async () => {
    let [now, forecasts, action] = [0, 0, "resume"];
    const timeLeft = new TimeEstimator(
      async () => ++forecasts && { pools: [{ name: "w", action, estimatedSeconds: 100 }] },
      () => now,
    );
    const status = statusOf("prod", inputOf({}));
    const at = async (seconds) => {
      now = seconds * 1000;
      await timeLeft.refresh(status);
      return [timeLeft.addTo(status).pools[0].secondsLeft, forecasts];
    };
    assert.deepEqual(
      [await at(0), await at(30), await at(60)],
      [
        [100, 1],
        [70, 1],
        [100, 2],
      ],
    );
    action = "replace";
    assert.deepEqual(await at(120), [undefined, 3]);
  });
});

describe("a control command", () => {
  const gate = { approval: { afterOrder: "1", granted: false } };
  for (const [kind, situation, seen, effect, pattern] of [
    ["pause", "a running pool", inputOf({}), "given", /told to pause/],
    ["pause", "a settled pool", inputOf(undefined), "idle", /no rollout under way/],
    ["pause", "a paused pool", inputOf({}, withCommand("pause")), "needless", /already, by ops/],
    ["pause", "a pool paused in an earlier rollout", inputOf({}, withCommand("pause", "earlier")), "given", /told/],
    ["pause", "an abort not yet obeyed", inputOf({}, withCommand("abort")), "idle", /about to roll back/],
    ["resume", "a running pool", inputOf({}), "needless", /neither paused nor/],
    ["resume", "a paused pool", inputOf({}, withCommand("pause")), "given", /go on/],
    ["resume", "a gate reached after a resume", inputOf(gate, withCommand("resume")), "given", /approved/],
    ["resume", "a stopped pool", inputOf({ stopped: true }), "idle", /nothing is running it/],
    ["abort", "a killed run", inputOf({}, { runner: undefined }), "given", /roll back.*with the next "pulumi up"/],
    ["resume", "a gate that nothing runs", inputOf(gate, { runner: undefined }), "given", /approved.*with the next/],
    ["abort", "a rollback", inputOf({ rollback: {} }), "needless", /rolling back already/],
    ["abort", "a closing pool", inputOf({ stage: "closing" }), "idle", /too late/],
  ]) {
    it(`to ${kind} ${situation} is ${effect}`, () => {
      const answer = evaluateCommand(kind, seen.journals.get("w"), seen);
      assert.deepEqual([answer.effect, answer.operation], [effect, effect === "given" ? "op" : undefined]);
      assert.match(answer.text, pattern);
    });
  }
});
