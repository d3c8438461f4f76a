import assert from "node:assert/strict";
import { renderTimeline } from "../../../src/reports/timeline/page.ts";

const lane = (name, rest = {}) => ({
  name,
  group: "blue",
  imageId: "id",
  isNew: false,
  states: [
    { at: 0, state: "serving" },
    { at: 10_000, state: "draining" },
    { at: 30_000, state: "gone" },
  ],
  podMoveTimes: [12_000],
  podsMoved: 1,
  ...rest,
});

/** Its ready pods, ten seconds each. */
const workload = (name, wanted, ...counts) => ({
  id: `Deployment shop/${name}`,
  required: 1,
  samples: counts.map((ready, index) => ({ at: index * 10_000, ready, wanted })),
});

const render = (changes) =>
  renderTimeline({
    cluster: "prod",
    pool: "workers",
    startedAt: 0,
    durationMs: 40_000,
    outcome: "done",
    imageNames: new Map(),
    stages: [{ at: 0, phase: "draining", rollingBack: false }],
    lanes: [lane("node-0")],
    workloads: [],
    waits: [],
    ...changes,
  });

const textOf = (html) => html.replace(/<style>[^]*<\/style>|<[^>]*>/g, " ").replace(/\s+/g, " ");

describe("the HTML report", () => {
  it("places each state by its time", () => {
    assert.match(render({}), /class="draining" style="left:25%;width:50%" title="node-0, draining: 20s, from 10s"/);
  });

  it("puts the worst hit first, and blames the run only for outages that began in it", () => {
    const workloads = [
      workload("calm", 2, 2),
      workload("dip", 4, 4, 3, 4),
      workload("broken", 2, 0),
      workload("solo", 1, 1, 0, 1, 0),
    ];
    const text = textOf(render({ workloads }));
    assert.match(text, /Workloads that went down 1 of 4/);
    assert.match(
      text,
      /solo \w+ down for 20s .*broken \w+ down at the start .*dip \w+ lowest 3 of 4 .*calm \w+ always/,
    );
  });

  it("calls a rollback that was asked for a rollback", () => {
    assert.match(render({ stages: [{ at: 0, phase: "finishing", rollingBack: true }] }), /<title>.*rolled back/);
  });

  it("keeps text from outside as text, and loads nothing", () => {
    const pageWith = (text) =>
      render({
        cluster: text,
        pool: text,
        outcome: "stopped",
        message: text,
        imageNames: new Map([["id", text]]),
        lanes: [lane(text, { group: text })],
        workloads: [{ ...workload("", 2, 2, 1), id: `${text} ${text}` }],
        waits: [{ reason: text, ms: 5000 }],
      });
    const page = pageWith(`</title></pre>"'><script>alert(1)</script><img/src=x>&lt;\u202e\u001b`);
    assert.deepEqual(page.match(/[<>"']/g), pageWith("plain").match(/[<>"']/g));
    assert.doesNotMatch(page, /&lt;|\p{Bidi_Control}/u);
    assert.ok(!page.includes("\u001b"));
    assert.doesNotMatch(pageWith("plain"), /<script|<link|src=|href=|url\(|@import|https?:/);
    assert.match(page, /Content-Security-Policy" content="default-src 'none'/);
  });

  it("stays under a megabyte for 5,000 nodes, and still shows the one that was down", () => {
    const lanes = Array.from({ length: 5000 }, (_, index) => lane(`node-${index}`));
    lanes[1237].states.splice(2, 0, { at: 20_000, state: "down" });
    const page = render({ lanes, workloads: lanes.map(({ name }) => workload(name, 3, 3, 2, 3)) });
    assert.ok(page.length < 1_000_000, `${page.length} characters`);
    assert.match(page, /node-1237, down/);
    assert.match(textOf(page), /5000 servers, 251 drawn .* Not drawn: 4500 more/);
  });

  it("draws a run that took no time", () => {
    const page = render({ durationMs: 0, lanes: [], workloads: [workload("web", 1, 1)] });
    assert.doesNotMatch(page, /NaN|Infinity|undefined|false/);
  });
});
