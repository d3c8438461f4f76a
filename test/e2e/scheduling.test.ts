/** Rollouts whose pods depend on the real scheduler and the real DaemonSet controller. */
import assert from "node:assert/strict";
import { isServing } from "../sandbox/cluster/index.ts";
import { until } from "../sandbox/until.ts";
import { barePod, daemonSet, deployment, job, statefulSet, volume } from "../sandbox/workloads.ts";
import {
  adoptedPool,
  describeDraining,
  finish,
  holdApp,
  podsOf,
  sandbox,
  servingPodsOf,
  taintKeysOf,
} from "../support/draining.ts";
import { HOST } from "../support/objects.ts";

const nodeSelector = { "magnum.openstack.org/role": "worker" };
const selecting = (app) => ({ labelSelector: { matchLabels: { app } }, topologyKey: HOST });
const hostsOf = (app) =>
  servingPodsOf(app)
    .map(({ spec }) => spec.nodeName)
    .sort();
const distinctHostsOf = (app) => [...new Set(hostsOf(app))];

const beside = (name, replicas, other) =>
  deployment(name, {
    replicas,
    spec: {
      nodeSelector,
      affinity: { podAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [selecting(other)] } },
    },
  });

function spreadOverHosts(name, rest = {}) {
  const spread = { ...selecting(name), maxSkew: 1, whenUnsatisfiable: "DoNotSchedule", ...rest };
  return deployment(name, { replicas: 6, spec: { nodeSelector, topologySpreadConstraints: [spread] } });
}

/** The sandbox runs no ephemeral volume controller, so this gives each pod of the app the claim that it waits for. */
function createEphemeralClaims(app) {
  const { api, pods } = sandbox.cluster;
  const served = new Set();
  return pods.subscribe(({ metadata: { name, namespace, uid, labels }, spec }) => {
    if (labels?.app !== app || served.has(uid)) return;
    served.add(uid);
    const [{ name: volumeName, ephemeral }] = spec.volumes;
    const ownerReferences = [{ apiVersion: "v1", kind: "Pod", name, uid, controller: true }];
    const metadata = { name: `${name}-${volumeName}`, namespace, ownerReferences };
    void api.apply({ kind: "PersistentVolumeClaim", metadata, spec: ephemeral.volumeClaimTemplate.spec });
  });
}

describeDraining("scheduling", () => {
  let stopCreatingClaims;
  afterEach(() => stopCreatingClaims?.());

  it("moves pods that a spread or an affinity ties to other moving pods, past 500 gated ones", async () => {
    const pool = await adoptedPool({
      size: 2,
      workloads: [
        spreadOverHosts("spread"),
        spreadOverHosts("honouring", { nodeTaintsPolicy: "Honor" }),
        beside("together", 3, "together"),
        beside("follower", 2, "together"),
        beside("single", 1, "single"),
        deployment("left", { replicas: 2 }),
        beside("right", 2, "left"),
      ],
    });
    // Pods that require each other can only come about through an edit.
    await sandbox.deploy(beside("left", 2, "right"));
    await until(
      "the edited pods to be alone",
      () => podsOf("left").length === 2 && podsOf("left").every((pod) => isServing(pod) && pod.spec.affinity),
    );
    const spec = { schedulingGates: [{ name: "example.com/queue" }] };
    const gated = Array.from({ length: 500 }, (_, at) => barePod(`gated-${at}`, { cpu: "1", spec }));
    await sandbox.deploy(gated, { wait: false });
    await sandbox.referee.start();

    const run = pool.roll();
    await run.ends("done");
    assert.deepEqual(run.warnings, []);
    await pool.assertReplaced({ singletonsStayUp: true });
    const [first, second] = distinctHostsOf("spread");
    assert.deepEqual(hostsOf("spread"), [first, first, first, second, second, second]);
    assert.equal(distinctHostsOf("together").length, 1);
    assert.deepEqual(distinctHostsOf("follower"), distinctHostsOf("together"));
    assert.deepEqual(distinctHostsOf("left"), distinctHostsOf("right"));
  });

  it("moves pods into the room of queued fillers, whether or not they may preempt", async () => {
    const pool = await adoptedPool({
      size: 2,
      workloads: [
        { kind: "PriorityClass", metadata: { name: "filler" }, value: -10 },
        { kind: "PriorityClass", metadata: { name: "patient" }, value: 0, preemptionPolicy: "Never" },
        deployment("web", { replicas: 2, cpu: "900m", budget: { maxUnavailable: 1 } }),
        deployment("patient", { cpu: "900m", spec: { priorityClassName: "patient" } }),
      ],
    });
    const fillers = deployment("filler", { replicas: 20, cpu: "900m", spec: { priorityClassName: "filler" } });
    await sandbox.deploy(fillers, { wait: false });
    const isRefused = ({ status }) => status.conditions?.some(({ reason }) => reason === "Unschedulable");
    await until(
      "the fillers to take all room",
      () => podsOf("filler").filter((pod) => isServing(pod) || isRefused(pod)).length === 20,
    );

    await pool.roll().ends("done");
    const { evictions } = await pool.assertReplaced({
      excused: ["default/filler"],
      singletonsStayUp: true,
      maxMovesPerPod: Infinity,
    });
    assert.equal(evictions.filter(({ workload }) => workload !== "default/filler").length, 3);
  });

  it("keeps a DaemonSet with no tolerations on the old nodes through its update, beside one with an ephemeral volume", async () => {
    const claim = { accessModes: ["ReadWriteOnce"], storageClassName: "", resources: { requests: { storage: "1Gi" } } };
    const volumes = [{ name: "scratch", ephemeral: { volumeClaimTemplate: { spec: claim } } }];
    const freeVolumes = Array.from({ length: 4 }, (_, at) => volume(`free-${at}`)[0]).map((free) => ({
      ...free,
      spec: { ...free.spec, claimRef: undefined },
    }));
    stopCreatingClaims = createEphemeralClaims("cache");
    const logs = (annotations) => daemonSet("logs", { annotations, spec: { tolerations: [] } });
    const pool = await adoptedPool({
      size: 2,
      workloads: [
        freeVolumes,
        logs({}),
        daemonSet("cache", { spec: { nodeSelector, volumes } }),
        deployment("web", { replicas: 4, budget: { maxUnavailable: 1 } }),
      ],
    });
    await until("the ephemeral volumes to be attached", () =>
      pool.blue.every((name) => sandbox.cluster.nodes.get({ name }).status.volumesAttached?.length),
    );
    const hold = holdApp("web");
    const run = pool.roll({ maxSurge: 1 });
    await run.until("the first pod moves", () => hold.held().length > 0);
    await sandbox.cluster.nodes.catchUp();
    assert.ok(pool.blue.every((name) => taintKeysOf(name).includes("node-rollout/leaving")));

    await sandbox.deploy(logs({ restarted: "true" }), { wait: false });
    const isUpdatedOn = (name) =>
      servingPodsOf("logs").some(({ metadata, spec }) => spec.nodeName === name && metadata.annotations?.restarted);
    await run.until("the update to reach both old nodes", () => pool.blue.every(isUpdatedOn));
    hold.release();
    await run.ends("done");
    // The DaemonSet's volume goes with its server, as its pod does.
    const { removals } = await sandbox.referee.record();
    const expected = removals.map(({ node, volumes: [own] }) => `Server ${node} was removed with ${own} attached.`);
    await pool.assertReplaced({ maxServers: 3, expected });
  });

  it("moves pods that share a volume together, once a Job has finished with it", async () => {
    const claims = ["data"];
    const affinity = { podAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [selecting("db")] } };
    const besideDb = { claims, spec: { nodeSelector, affinity } };
    const pool = await adoptedPool({
      workloads: [
        deployment("web", { replicas: 4 }),
        volume("data"),
        statefulSet("db", { claims, spec: { nodeSelector } }),
        deployment("reader", { replicas: 2, ...besideDb }),
        job("backup", besideDb),
      ],
    });
    const before = [hostsOf("db"), hostsOf("reader")];
    const run = pool.roll();
    await run.waitsFor(/backup.* to finish/);
    await run.until(
      "the other pods to move",
      () => hostsOf("web").filter((host) => !pool.blue.includes(host)).length === 4,
    );
    assert.deepEqual([hostsOf("db"), hostsOf("reader")], before);
    await finish(podsOf("backup")[0]);
    await run.ends("done");
    run.assertSaid(/warning: These share a ReadWriteOnce volume.*default\/reader/);
    await pool.assertReplaced({ excused: ["default/reader"] });
    assert.deepEqual(hostsOf("reader"), [...hostsOf("db"), ...hostsOf("db")]);
  });

  it("rolls a pool with a lasting taint under node.kubernetes.io", async () => {
    const taints = [{ key: "node.kubernetes.io/dedicated", effect: "NoSchedule" }];
    const tolerations = [{ key: taints[0].key, operator: "Exists" }];
    const pool = await adoptedPool({
      workloads: [
        daemonSet("logs", { spec: { tolerations: [] } }),
        deployment("web", { replicas: 2, spec: { tolerations } }),
      ],
    });
    await sandbox.cluster.api.patch("Node", { name: pool.blue[0] }, { spec: { taints } });
    await sandbox.referee.start();
    await pool.roll().ends("done");
    await pool.assertReplaced({ keptKeys: ["node-rollout/pool", taints[0].key] });
    assert.deepEqual(taintKeysOf(hostsOf("web")[0]), [taints[0].key]);
  });
});
