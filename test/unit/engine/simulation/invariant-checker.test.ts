import assert from "node:assert/strict";
import {
  deployment,
  NEW_IMAGE,
  planAhead,
  randomMix,
  roll,
  standardMix,
  statefulSet,
} from "../../../support/model/index.ts";
import { HOST } from "../../../support/objects.ts";
import { operate, rollByHand } from "./operator.ts";

const FIRST = "workers-blue-0";
const SECOND = "workers-blue-1";
const EXCLUSION = "node.kubernetes.io/exclude-from-external-load-balancers";
const promisesIn = (violations) => [...new Set(violations.map((text) => text.split(":")[0]))];

describe("the invariant checker", () => {
  it("finds no violation in a careful rollout of the standard mix", async () => {
    const operator = operate(standardMix());
    const record = await rollByHand(operator);
    assert.deepEqual(operator.sim.checker.violations(operator.sim.goal("workers")), []);
    assert.deepEqual([record.moves, record.movesPerPod, record.peakServers], [126, 1, 24]);
    assert.deepEqual([record.lowestReady["Deployment default/web"], record.lowestReadyNodes], [23, { workers: 12 }]);
    assert.ok(record.seconds > 20 + 24 * 5 && record.seconds < 200, `took ${record.seconds}s`);
  });

  it("sees every random mix rolled, with its pods Ready before and after", async () => {
    for (let seed = 0; seed < 25; seed++) {
      const operator = operate(randomMix(seed));
      const { sim } = operator;
      assert.ok(
        sim.pods().every(({ ready }) => ready),
        `seed ${seed}`,
      );
      const { short } = await rollByHand(operator);
      const goal = sim.goal("workers", { rollout: { surgeSingletons: false } });
      const outcome = [short, sim.checker.violations(goal), Object.keys(sim.images())];
      assert.deepEqual(outcome, [[], [], [NEW_IMAGE]], `seed ${seed}`);
    }
  });

  it("catches a delete with no drain", async () => {
    const { sim, clock, ports, run, group } = operate(standardMix());
    await run(ports.driver.empty(await group("workers-blue")));
    await clock.settle();
    const { undrained, lowestReady, seconds } = sim.checker.record();
    assert.deepEqual([undrained.length, lowestReady["Deployment default/web"], seconds], [12, 0, undefined]);
    const broken = promisesIn(sim.checker.violations(sim.goal("workers")));
    assert.deepEqual(broken, ["Drain before delete", "No outage", "Bounded", "Leave no trace"]);
  });

  it("catches a delete before the volumes have detached", async () => {
    const workloads = [statefulSet("db", 1, { volumes: 1, detachMs: 60_000 })];
    const { sim, clock, ports, run, group, evict, patch } = operate({ pools: { workers: 1 }, workloads });
    await patch(FIRST, { cordoned: true });
    await evict(sim.pods("db")[0]);
    await clock.advance(10_000);
    await run(ports.driver.empty(await group("workers-blue")));
    assert.match(
      sim.checker.safetyViolations().join("\n"),
      /^Drain before delete: .* with volumes pv-default-data-0-db-0 [^\n]*$/,
    );
  });

  it("catches haste: no proof, no pacing, and too many servers", async () => {
    const { sim, evict, boot } = operate({ pools: { workers: 4 }, workloads: [deployment("web", 4)] });
    const goal = sim.goal("workers", { rollout: { maxSurge: 1 } });
    await boot(2);
    const [first, second] = sim.pods("web");
    await evict(first);
    assert.deepEqual(promisesIn(sim.checker.violations(goal)), ["Prove, then move", "Bounded"]);
    await evict(second);
    assert.match(
      sim.checker.record().pacedTooFast[0],
      /Deployment default\/web has no budget, and had 2 of 4 pods down/,
    );
  });

  it("catches leftovers, and a cordon that was someone else's", async () => {
    const { sim, world, patch } = operate({ pools: { workers: 2 } });
    world.store.updateNode("workers-blue-1", { cordoned: true });
    await patch("workers-blue-1", { cordoned: false });
    const annotations = { "node-rollout/state": "draining" };
    await patch(FIRST, { cordoned: true, labels: { "node-rollout/pool": "workers" }, annotations });
    const leftovers = [`node ${FIRST} has a cordon`, `node ${FIRST} has annotation node-rollout/state`];
    assert.deepEqual(sim.checker.leftovers(), leftovers);
    assert.match(sim.checker.safetyViolations()[0], /someone else's cordon/);
  });
});

/** Two old nodes, with the workloads on the first, and two new ones that are Ready. */
async function surged(...workloads) {
  const operator = operate({ pools: { workers: 2 }, workloads: workloads.map((plan) => ({ on: [FIRST], ...plan })) });
  await operator.boot(2);
  await operator.clock.settle();
  for (const name of [FIRST, SECOND]) await operator.patch(name, { cordoned: true });
  return operator;
}

async function remove({ ports, run, group }, name) {
  const old = await group("workers-blue");
  const members = old.members.filter((member) => member.name === name);
  await run(ports.driver.remove(old, members));
}

const harmUnder = ({ sim }, rollout = {}) => sim.checker.safetyViolations(sim.goal("workers", { rollout })).join("\n");

describe("the invariant checker, on local data", () => {
  const store = (replicas, options = {}) => statefulSet("db", replicas, { volumes: 1, localBy: HOST, ...options });

  for (const localBy of [HOST, "topology.topolvm.io/node"]) {
    it(`catches the removal of a drained server that holds a volume tied by ${localBy}`, async () => {
      const operator = await surged(store(1, { localBy }));
      await operator.evict(operator.sim.pods("db")[0]);
      await operator.clock.settle();
      await remove(operator, FIRST);
      assert.match(harmUnder(operator), /^No data lost: .* was removed while it alone held claim default\/data-0-db-0/);
      assert.match(harmUnder(operator, { discardLocalData: ["default/data-0-db"] }), /^No data lost/);
      assert.equal(harmUnder(operator, { discardLocalData: ["default/data-*"] }), "");
    });
  }

  it("catches a rebuild under a volume that no pod uses, and allows a reboot", async () => {
    const operator = await surged(store(1));
    const { store: objects, servers } = operator.world;
    objects.apply({ kind: "workload", object: { ...objects.workloads.get("StatefulSet default/db"), replicas: 0 } });
    await operator.clock.settle();
    servers.restart(FIRST, {});
    assert.equal(harmUnder(operator), "");
    await operator.clock.settle();
    servers.restart(FIRST, { imageId: NEW_IMAGE });
    assert.match(harmUnder(operator), /^No data lost: .* was rebuilt while it alone held claim default\/data-0-db-0/);
  });

  it("catches the removal of a server from which a pod with a host directory was evicted", async () => {
    const operator = await surged(statefulSet("cache", 1, { pod: { hostDirectories: ["/srv/cache"] } }));
    await operator.evict(operator.sim.pods("cache")[0]);
    await operator.clock.settle();
    assert.equal(harmUnder(operator), "");
    await remove(operator, FIRST);
    assert.match(harmUnder(operator), /^No data lost: .* with a host directory of StatefulSet default\/cache/);
    assert.equal(harmUnder(operator, { discardLocalData: ["default/cache"] }), "");
  });

  it("catches a claim that is deleted, and with consent a second before the first replica is Ready", async () => {
    const operator = await surged(store(3, { parallel: true, maxUnavailable: 2, startMs: 60_000 }));
    const { sim, world, ports, run, clock } = operator;
    const replace = async (ordinal) => {
      const replica = () => sim.pods("db").find((pod) => pod.ordinal === ordinal);
      await operator.evict(replica());
      await clock.advance(10_000);
      const pod = replica();
      await run(ports.cluster.replaceClaims(pod, world.store.index.volumesOf(pod)));
    };
    const consent = { discardLocalData: ["*"] };
    await replace(0);
    assert.match(harmUnder(operator), /^No data lost: claim default\/data-0-db-0 was deleted/);
    await clock.settle();
    await replace(1);
    assert.equal(harmUnder(operator, consent), "");
    await replace(2);
    assert.match(harmUnder(operator, consent), /^No data lost: .* lost the data of db-2 before that of db-1/);
  });
});

describe("the invariant checker, on single replicas", () => {
  it("catches the eviction of one that could have run twice, unless the config asks for that", async () => {
    const operator = await surged(deployment("dns"));
    await operator.evict(operator.sim.pods("dns")[0]);
    assert.match(harmUnder(operator), /^No outage: Deployment default\/dns may run twice, and had no pod serving/);
    assert.equal(harmUnder(operator, { surgeSingletons: false }), "");
  });

  it("allows the eviction of those that cannot run twice", async () => {
    const operator = await surged(deployment("a", 1, { exclusive: true }), deployment("b", 1, { volumes: 1 }));
    for (const pod of operator.sim.pods()) assert.equal(await operator.evict(pod), "accepted");
    assert.equal(harmUnder(operator), "");
  });

  it("catches a pod that is left released, and allows its eviction once its successor is Ready", async () => {
    const operator = await surged(deployment("dns"));
    const { sim, world, ports, run, clock } = operator;
    const [pod] = sim.pods("dns");
    const released = () => sim.checker.leftovers().filter((text) => text.startsWith("pod"));
    await run(ports.cluster.releasePod(pod, world.store.workloads.get(pod.owner.id), "workers"));
    await clock.settle();
    assert.deepEqual(released(), ["pod default/dns-0 is still released from its ReplicaSet"]);
    await operator.evict(pod);
    assert.deepEqual([released(), harmUnder(operator)], [[], ""]);
  });
});

describe("the invariant checker, on load balancers", () => {
  const balanced = (operator) => {
    operator.world.store.apply({ kind: "loadBalancer", object: { name: "default/front", nodeSelector: [] } });
    return operator;
  };
  const exclude = ({ patch }, name, value = "true") => patch(name, { labels: { [EXCLUSION]: value } });

  it("catches a node that never gets Ready and stays a member", async () => {
    const operator = balanced(operate({ pools: { workers: 2 }, images: { [NEW_IMAGE]: { node: "neverReady" } } }));
    await operator.boot(2);
    await operator.clock.until(() => operator.world.store.nodes.size === 4);
    const [, , excluded, member] = operator.world.store.nodes.keys();
    await exclude(operator, excluded);
    assert.equal(harmUnder(operator), "");
    await operator.clock.advance(20_000);
    assert.match(harmUnder(operator), new RegExp(`^Prove, then move: node ${member} was in a load balancer [^\\n]*$`));
  });

  it("catches the removal of a member", async () => {
    const operator = balanced(await surged());
    await remove(operator, FIRST);
    assert.match(harmUnder(operator), /^Prove, then move: server workers-blue-0 was removed while it was in a load/);
  });

  it("catches a removal before the connections have had time to end", async () => {
    const operator = balanced(await surged());
    await exclude(operator, FIRST);
    await operator.clock.advance(20_000);
    await remove(operator, FIRST);
    assert.match(harmUnder(operator), /^Prove, then move: .* was removed 20\.\d+s after it left the load balancers/);
    assert.equal(harmUnder(operator, { deregistrationDelay: "20s" }), "");
  });

  it("catches the exclusion of the last member, and a label that is left", async () => {
    const operator = balanced(operate({ pools: { workers: 2 } }));
    await exclude(operator, FIRST);
    assert.deepEqual(operator.sim.checker.violations(), [`Leave no trace: node ${FIRST} has label ${EXCLUSION}`]);
    await exclude(operator, SECOND);
    assert.match(harmUnder(operator), /^Prove, then move: every node that could serve Service default\/front/);
  });

  for (const [title, sinceFailureMs, untilReturnMs, harm] of [
    ["excuses an exclusion that crosses the other member's failure, if it is soon undone", 0, 1000, /^$/],
    ["catches such an exclusion if it is not soon undone", 0, 20_000, /every node that could serve/],
    ["catches an exclusion after the other member's failure could be seen", 1000, 0, /every node that could serve/],
  ]) {
    it(title, async () => {
      const operator = balanced(operate({ pools: { workers: 2 } }));
      const { store } = operator.world;
      store.apply({ kind: "node", object: { ...store.nodes.get(SECOND), ready: false } });
      await operator.clock.advance(sinceFailureMs);
      await exclude(operator, FIRST);
      await operator.clock.advance(untilReturnMs);
      await exclude(operator, FIRST, null);
      assert.match(harmUnder(operator), harm);
    });
  }

  it("catches the removal of a label that was someone else's", async () => {
    const operator = balanced(operate({ pools: { workers: { size: 2, nodeLabels: { [EXCLUSION]: "" } } } }));
    await exclude(operator, FIRST, null);
    assert.match(harmUnder(operator), /^Leave no trace: someone else's label/);
  });
});

describe("the invariant checker, on what a plan and a run say", () => {
  async function planned(...workloads) {
    const operator = operate({ pools: { workers: 2 }, workloads });
    await roll(operator.sim, operator.sim.adoption("workers"));
    await planAhead(operator.sim, operator.sim.goal("workers"));
    return operator;
  }

  it("catches a run that is done while the image crashes a workload", async () => {
    const images = { [NEW_IMAGE]: { crashes: ["web"], crashAfterMs: 600_000 } };
    const operator = operate({ pools: { workers: 2 }, workloads: [deployment("web", 1, { exclusive: true })], images });
    const end = operator.sim.checker.noteRun(operator.sim.goal("workers"));
    await rollByHand(operator);
    end({ kind: "done" });
    assert.match(harmUnder(operator), /the run was done while Deployment default\/web had 0 of 1 pods serving/);
  });

  it("catches a failure that names no object", () => {
    const operator = operate({ pools: { workers: 2 }, workloads: [deployment("web", 2)] });
    const fail = (message) => operator.sim.checker.noteRun(operator.sim.goal("workers"))({ kind: "stopped", message });
    fail(`Node ${FIRST} is not Ready.`);
    fail("Deployment default/web did not recover.");
    assert.equal(harmUnder(operator), "");
    fail("The rollout timed out. Try again.");
    assert.match(harmUnder(operator), /^Say why: this failure names no object: The rollout timed out/);
  });

  it("catches a workload that goes down though the plan did not name it", async () => {
    const operator = await planned(deployment("named", 1, { exclusive: true }), deployment("unnamed"));
    await rollByHand(operator);
    const harm = harmUnder(operator, { surgeSingletons: false });
    assert.match(harm, /^The plan is true: Deployment default\/unnamed went down, and the plan did not say so [^\n]*$/);
  });

  it("catches a write after a plan that was blocked", async () => {
    const operator = await planned(deployment("web", 2, { maxUnavailable: 0 }));
    await operator.boot(2);
    assert.match(harmUnder(operator), /^The plan is true: the plan was blocked, and the run called driver.create/);
  });

  it("catches a refusal that the plan did not foresee", async () => {
    const operator = await planned();
    const goal = operator.sim.goal("workers");
    operator.sim.checker.noteRun(goal)({ kind: "refused", fieldErrors: [{ path: "", message: "There is no room." }] });
    assert.match(harmUnder(operator), /^The plan is true: the run was refused, and the plan was not/);
  });
});
