import assert from "node:assert/strict";
import { assembleFleetPlan } from "../../../src/engine/forecast/fleet-plan.ts";
import { assemblePlan, emptyPoolPlan, warningFields } from "../../../src/engine/forecast/plan.ts";
import { renderFleetPlan } from "../../../src/reports/plan/index.ts";

const WAIT = warningFields([{ reason: "AwaitingPromotion", message: "It waits for staging." }]);
const pool = (rest = {}, name = "workers") => ({
  ...emptyPoolPlan(name),
  verdict: "ready",
  action: "replace",
  ...rest,
});
const fleetOf = (poolsByCluster) =>
  assembleFleetPlan(Object.entries(poolsByCluster).map(([cluster, pools]) => assemblePlan(cluster, 0, { pools })));

describe("the plan of a fleet", () => {
  it("says once what holds for several clusters", () => {
    const fleet = fleetOf({
      staging: [pool()],
      east: [pool(WAIT)],
      west: [pool(WAIT)],
      lab: [pool({ verdict: "unchanged" })],
    });
    const comment = renderFleetPlan(fleet, "markdown");
    assert.match(
      comment,
      /^<!-- node-rollout-plan -->\n## ✅ Ready: 3 of 4 clusters will change, 2 after a promotion\./,
    );
    assert.match(comment, /\*\*Promotion\*\*\n\n- workers in east, west: It waits for staging\.\n\n/);
    assert.deepEqual(renderFleetPlan(fleet, "text").match(/(?<=^== Cluster )\w+/gm), [
      "staging",
      "east",
      "west",
      "lab",
    ]);
  });

  it("says in its headline where pools are deleted", () => {
    assert.match(
      renderFleetPlan(fleetOf({ east: [pool({ action: "remove" })] }), "text"),
      /^Ready: .*pools of east will be deleted/,
    );
  });

  it("fits into one comment at any size, and still names a blocked cluster", () => {
    const long = "<@all> ".repeat(500);
    const workloads = Array.from({ length: 50 }, (_, index) => ({ id: long + index, pods: 1, down: true }));
    const pools = Array.from({ length: 5 }, (_, index) => pool({ workloads }, `p${index}`));
    const clusters = Object.fromEntries(Array.from({ length: 99 }, (_, index) => [`c${index}`, pools]));
    const blocked = pool({
      verdict: "blocked",
      blockers: [{ path: "", message: "No room.", reason: "QuotaExceeded" }],
    });
    const comment = renderFleetPlan(fleetOf({ ...clusters, last: [blocked] }), "markdown");
    assert.ok(comment.length <= 65_000, String(comment.length));
    assert.match(comment, /Blocked: it cannot be rolled out on last\..*workers in last: No room/s);
    assert.doesNotMatch(comment, /@all/);
  });
});
