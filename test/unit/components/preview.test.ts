import assert from "node:assert/strict";
import { PoolChecker } from "../../../components/provider/checker.ts";
import { UNKNOWN } from "../../../components/provider/pool-inputs.ts";
import { UpdatePreflight } from "../../../components/provider/preflight.ts";
import { PlanPreviewer } from "../../../components/provider/preview.ts";
import { RolloutError } from "../../../src/lib/errors.ts";
import { assemblePlan, emptyPoolPlan } from "../../../src/engine/forecast/plan.ts";

const POOL = { image: "ubuntu", flavor: "m1.large", size: 2 };
const PEERS = [
  { name: "a", pool: POOL, dependsOn: [] },
  { name: "b", pool: POOL, dependsOn: ["a"] },
];

const inputsOf = (name, rest = {}) => ({
  name,
  access: { cluster: "prod" },
  pool: POOL,
  __origin: { urn: `urn::${name}`, stack: "org/project/dev", declaredIn: "config" },
  __provider: "",
  __preview: PEERS,
  ...rest,
});

function rig({ upToDate = false, error = undefined, verdict = "ready", journal = undefined, warnings = [] } = {}) {
  const [requests, lines] = [[], []];
  const planner = async (request) => {
    requests.push(request);
    const changed = request.specs.map(({ name }) => ({
      ...emptyPoolPlan(name),
      verdict,
      warnings,
      action: upToDate ? "none" : "replace",
    }));
    const removed = request.deployed.map((name) => ({ ...emptyPoolPlan(name), verdict, action: "remove" }));
    return assemblePlan("prod", 0, { pools: [...changed, ...removed], assumptions: ["Something."] });
  };
  const environment = { env: {}, cwd: "/" };
  const previews = new PlanPreviewer(planner, environment, (_, pool) => async ({ kind, text }) => {
    lines.push(`${pool} ${kind} ${text.split("\n")[0]}`);
  });
  const inspectPool = async () =>
    error ? Promise.reject(error) : { clusterId: "uuid", fieldErrors: [], drift: [], upToDate, journal };
  return { checker: new PoolChecker({ inspectPool }, environment, previews), requests, lines };
}

describe("the plan in a preview", () => {
  it("is made once for all pools, shown on each, and kept out of the inputs", async () => {
    const { checker, requests, lines } = rig();
    for (const name of ["a", "b"]) assert.ok(!("__preview" in (await checker.check({}, inputsOf(name))).inputs));
    assert.deepEqual(
      requests.map(({ dependsOn }) => dependsOn),
      [{ a: [], b: ["a"] }],
    );
    assert.deepEqual(lines, ["a info Pool a: replace its nodes", "b info Pool b: replace its nodes"]);
  });

  it("is not made in an update, or when nothing changes", async () => {
    for (const [options, inputs] of [
      [{}, { __preview: undefined }],
      [{ upToDate: true }, {}],
    ]) {
      const { checker, requests, lines } = rig(options);
      await checker.check({}, inputsOf("a", inputs));
      assert.deepEqual([requests, lines], [[], []]);
    }
  });

  it("is made for an unchanged pool whose image is pinned by name, and shown only if it has news", async () => {
    const journal = { owner: { scope: "elsewhere" }, settled: { image: "ubuntu", imageId: "id" } };
    for (const warnings of [[], ["A newer image is named ubuntu."]]) {
      const { checker, lines } = rig({ upToDate: true, verdict: "unchanged", journal, warnings });
      await checker.check({}, inputsOf("a"));
      assert.deepEqual(lines, warnings.length > 0 ? ["a info Pool a: no change"] : []);
    }
  });

  it("warns of a blocked pool", async () => {
    const { checker, lines } = rig({ verdict: "blocked" });
    await checker.check({}, inputsOf("a"));
    assert.match(lines[0], /^a warning Pool a is BLOCKED/);
  });

  it("shows a pool that has left the config", async () => {
    const { checker, lines } = rig({ upToDate: true });
    await checker.check({ __siblings: [{ name: "b" }, { name: "gone" }] }, inputsOf("a"));
    assert.equal(lines[0], "a info Pool gone: remove");
  });

  it("is partial while an input is unknown", async () => {
    const { checker, lines } = rig();
    await checker.check({}, inputsOf("a", { pool: { ...POOL, image: UNKNOWN } }));
    assert.match(lines[0], /^a warning Partial plan: .*not known yet.* \[PlanIncomplete\]$/);
  });

  it("lets a preview go on without the cluster, but not an update", async () => {
    const { checker, lines } = rig({
      error: new RolloutError("KubernetesUnreachable", "No answer.", { transient: true }),
      verdict: "partial",
    });
    const { inputs, failures } = await checker.check({}, inputsOf("a"));
    assert.deepEqual([failures, await checker.diff("id", { format: 1 }, inputs)], [[], { changes: true }]);
    assert.match(lines[0], /^a warning /);
    assert.equal(
      (await checker.check({}, inputsOf("a", { __preview: undefined }))).failures[0].reason,
      "No answer. [KubernetesUnreachable]",
    );
  });
});

describe("the check of all pools in an update", () => {
  function updateRig({ upToDate = false } = {}) {
    const requests = [];
    const environment = { env: {}, cwd: "/" };
    const preflight = new UpdatePreflight(environment, async (request) => {
      requests.push(request);
      return [{ name: "b", blockers: [{ path: "size", message: "is too much." }] }];
    });
    const inspectPool = async () => ({ clusterId: "uuid", fieldErrors: [], drift: [], upToDate });
    const checker = new PoolChecker({ inspectPool }, environment, undefined, preflight);
    const check = (name, peers = PEERS) => checker.check({}, inputsOf(name, { __preview: undefined, __peers: peers }));
    return { check, requests };
  }

  it("is made once, fails every pool that would change, and is kept out of the inputs", async () => {
    const { check, requests } = updateRig();
    for (const name of ["a", "b"]) {
      const { inputs, failures } = await check(name);
      assert.match(failures[0].reason, /^No pool was changed.*\nnode-rollout:pools.b.size: is too much.$/);
      assert.ok(!("__peers" in inputs));
    }
    assert.equal(requests.length, 1);
  });

  it("is not made for a pool that is up to date", async () => {
    const { check, requests } = updateRig({ upToDate: true });
    assert.deepEqual([(await check("a")).failures, requests], [[], []]);
  });

  it("leaves out a pool whose blocker another resource may yet lift", async () => {
    const { check, requests } = updateRig();
    await check("a", [PEERS[0], { ...PEERS[1], awaitsResource: true }]);
    assert.deepEqual(
      requests[0].specs.map(({ name }) => name),
      ["a"],
    );
  });
});
