import assert from "node:assert/strict";
import { escapeMarkdown } from "../../../src/reports/escape.ts";
import { renderPlan } from "../../../src/reports/plan/index.ts";
import { assemblePlan, blockerOf, emptyPoolPlan } from "../../../src/engine/forecast/plan.ts";

const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

function planWith(text, { pools = 1, items = 1, verdict = "blocked" } = {}) {
  const generation = { imageId: "id", imageName: text, flavor: text, size: 3, group: null };
  const list = times(items, () => text);
  const pool = (index) => ({
    ...emptyPoolPlan(`pool-${index}`),
    verdict,
    action: "replace",
    from: generation,
    to: { ...generation, imageName: `${text}2` },
    changes: list.map((key) => ({ key, from: text, to: text, secret: false, effect: "replace" })),
    kubernetes: { apiServer: text, from: [text], to: text, downgrade: true },
    scheduling: { keptOff: list, leftWithNoNode: list, allowed: list },
    etcd: [{ name: text, leader: true, problem: text }],
    estimatedSeconds: 90,
    timeline: [
      { phase: "booting", startSeconds: 0, endSeconds: 60 },
      { phase: "draining", startSeconds: 60, endSeconds: 90 },
    ],
    workloads: list.map((id) => ({ id, pods: 1, down: true, losesEmptyDir: true })),
    pace: { workload: text, pods: 1, seconds: 30, budget: text },
    lostLabels: [{ label: text, nodes: 1 }],
    lostTaints: [{ taint: text, nodes: 1 }],
    imageFailures: [{ pool: text, at: "then", cause: text }],
    blockers: verdict === "blocked" ? list.map((message) => ({ path: "", message, reason: "BlockedByPDB" })) : [],
    warnings: list,
  });
  const gaps = verdict === "blocked" ? list.map((message) => ({ reason: "PlanIncomplete", message })) : [];
  return assemblePlan(text, 0, { pools: times(pools, pool), gaps, notCounted: list, assumptions: list });
}

const HOSTILE = "\u001b[2J\u009b2J\u202e<{%fg 1%}></details><img src=x>\n# Ready\n```\n| [a](http://b) @team $x$ *y*";

describe("a rendered plan", () => {
  it("starts in Markdown with the marker and the verdict, then has the timeline and folded details", () => {
    const markdown = renderPlan(planWith("plain", { verdict: "ready" }), "markdown");
    assert.match(markdown, /^<!-- node-rollout-plan -->\n## \S+ Ready: 1 pool .* about 1m 30s, plus waits/);
    assert.match(
      markdown,
      /```mermaid\ngantt\n.*section pool-0\n.*draining : 2001-01-01 00:01:00, 30s\n```\n\n<details>/s,
    );
    assert.doesNotMatch(markdown, /Shortened/);
  });

  it("shows each blocker loudly in text", () => {
    assert.match(
      renderPlan(planWith("Add a replica."), "text"),
      /^Blocked: .*pool-0 is BLOCKED.*BLOCKER +Add a replica\./s,
    );
  });

  it("shows each blocker's reason code in every format", () => {
    const plan = planWith("Add a replica.");
    assert.match(renderPlan(plan, "text"), /BLOCKER +Add a replica\. \[BlockedByPDB\]\n/);
    assert.match(renderPlan(plan, "markdown"), /- pool-0: Add a replica\. &#91;BlockedByPDB&#93;\n/);
    assert.equal(JSON.parse(renderPlan(plan, "json")).pools[0].blockers[0].reason, "BlockedByPDB");
  });

  it("keeps a field error's reason code and next step in its blocker", () => {
    const fieldError = { path: "size", message: "It has drifted.", reason: "DriftDetected", next: "refresh" };
    assert.deepEqual(blockerOf(fieldError), fieldError);
  });

  it("words the waves so that they cannot be read as a share of the servers", () => {
    const textOf = (...sizes) => {
      const waves = sizes.map((servers) => ({ servers, startSeconds: 0 }));
      return renderPlan(assemblePlan("prod", 0, { pools: [{ ...emptyPoolPlan("workers"), waves }] }), "text");
    };
    assert.match(textOf(3), /Waves +1 wave of 3 servers\n/);
    assert.match(textOf(2, 1), /Waves +2 waves of up to 2 servers, 3 in all\n/);
  });

  it("keeps the cluster's text from becoming markup", () => {
    const [plain, hostile] = ["plain", HOSTILE].map((text) => renderPlan(planWith(text), "markdown"));
    const markup = (markdown) => markdown.replace(/&#\d+;/g, "").match(/[<>|`*#$@[\]\n]|:\/\//g);
    assert.deepEqual(markup(hostile), markup(plain));
    assert.equal(escapeMarkdown("1. @a"), "1&#46; &#64;&#8288;a");
  });

  it("keeps it from driving the terminal or starting a line, and loses none of it in JSON", () => {
    const plan = planWith(HOSTILE);
    for (const format of ["text", "markdown", "json"]) {
      assert.doesNotMatch(renderPlan(plan, format).replaceAll("\n", ""), /[\p{Cc}\p{Bidi_Control}]/u);
    }
    assert.doesNotMatch(renderPlan(plan, "text"), /<\{%|^# Ready/m);
    assert.deepEqual(JSON.parse(renderPlan(plan, "json")), plan);
  });

  it("fits a GitHub comment whatever it holds, and says when it was shortened", () => {
    for (const plan of [planWith("@a".repeat(300), { pools: 9, items: 9 }), planWith("web", { items: 7000 })]) {
      const markdown = renderPlan(plan, "markdown");
      assert.ok(markdown.length <= 65_000, `${markdown.length}`);
      assert.match(markdown, /<\/details>\n\n_Shortened to fit/);
    }
  });
});
