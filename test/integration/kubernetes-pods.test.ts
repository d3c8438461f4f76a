import assert from "node:assert/strict";
import { replaceClaims } from "../../src/clients/kubernetes/drain/replace-claims.ts";
import { createClusterPort } from "../../src/clients/kubernetes/cluster-port.ts";
import { releasePod, returnPod } from "../../src/clients/kubernetes/drain/released-pods.ts";
import { transformPod } from "../../src/clients/kubernetes/transform/pod.ts";
import { transformVolume } from "../../src/clients/kubernetes/transform/storage.ts";
import { type BareCluster, startBareCluster } from "../sandbox/cluster/bare.ts";
import { until } from "../sandbox/until.ts";
import { deploy, deployment, statefulSet } from "../sandbox/workloads.ts";
import { useFakes } from "../unit/clients/kubernetes/fake-server.ts";
import { relayTo } from "../unit/clients/kubernetes/relay.ts";

describe("what a rollout does to pods, beside Kubernetes' own controllers", () => {
  let sandbox: BareCluster;
  const { fake } = useFakes();
  before(async () => (sandbox = await startBareCluster()));
  beforeEach(() => sandbox.boot("one"));
  afterEach(() => sandbox.reset());
  after(() => sandbox.stop());

  const through = (faultOf = () => undefined) => fake(relayTo(sandbox.endpointOf("operator"), faultOf));
  const pods = () =>
    sandbox.pods
      .list()
      .map(transformPod)
      .filter(({ deletionDeadline }) => deletionDeadline === undefined);
  const web = { name: "web", namespace: "default" };

  describe("a released pod", () => {
    async function released() {
      await deploy(sandbox.api, deployment("web", { budget: { minAvailable: 1 } }));
      const { api } = await through();
      const [pod] = pods();
      for (let times = 0; times < 2; times++) await releasePod(api, pod, web, "workers");
      await until("the successor", () => pods().filter(({ ready }) => ready).length === 2);
      return { api, pod };
    }

    it("gets a successor with no change to its Deployment, and keeps its owner, revision and budget", async () => {
      const { api, pod } = await released();
      assert.deepEqual(
        (await createClusterPort(api).listReleasedPods()).map(({ uid }) => uid),
        [pod.uid],
      );
      const { owner, revision, releasedFor } = pods().find(({ uid }) => uid === pod.uid);
      assert.deepEqual([owner, revision, releasedFor], [pod.owner, pod.revision, "workers"]);
      assert.equal((await sandbox.api.get("Deployment", web)).metadata.generation, 1);
      await until(
        "room in the budget",
        async () => (await sandbox.api.get("PodDisruptionBudget", web)).status.disruptionsAllowed === 1,
      );
    });

    it("is adopted again once it is returned, with no trace", async () => {
      const { api, pod } = await released();
      for (let times = 0; times < 2; times++) await returnPod(api, pod);
      await until("one pod", () => pods().length === 1);
      const { metadata } = await sandbox.api.get("Pod", pods()[0]);
      assert.deepEqual(
        metadata.ownerReferences.map(({ kind }) => kind),
        ["ReplicaSet"],
      );
      assert.deepEqual([pods()[0].ready, metadata.annotations?.["node-rollout/released"]], [true, undefined]);
    });

    it("goes with its Deployment", async () => {
      await released();
      await sandbox.api.delete("Deployment", web);
      await until("no pod", () => pods().length === 0);
    });
  });

  describe("a claim on a node that goes", () => {
    const claimOf = (name) => ({ name, namespace: "default" });
    const spec = { accessModes: ["ReadWriteOnce"], storageClassName: "", resources: { requests: { storage: "1Gi" } } };

    /** Its pod is Pending, as the volume is on no node that there is. */
    async function stranded(name, workload) {
      const term = { matchExpressions: [{ key: "kubernetes.io/hostname", operator: "In", values: ["gone"] }] };
      const local = { local: { path: "/data" }, nodeAffinity: { required: { nodeSelectorTerms: [term] } } };
      const volume = { capacity: { storage: "1Gi" }, accessModes: spec.accessModes, ...local };
      await sandbox.api.apply({ kind: "PersistentVolume", metadata: { name }, spec: volume });
      const metadata = { ...claimOf(name), labels: { team: "shop" } };
      await sandbox.api.apply({ kind: "PersistentVolumeClaim", metadata, spec: { ...spec, volumeName: name } });
      await until(
        "the binding",
        async () => (await sandbox.api.get("PersistentVolumeClaim", claimOf(name))).status.phase === "Bound",
      );
      for (const manifest of workload) await sandbox.api.apply(manifest);
      await until("the Pending pod", () => pods().length === 1);
      return { pod: pods()[0], volume: transformVolume(await sandbox.api.get("PersistentVolume", { name })) };
    }

    async function untilReplaced(name, { pod, volume }) {
      const claim = () => sandbox.api.get("PersistentVolumeClaim", claimOf(name));
      await until("a new pod", () => pods().some(({ uid }) => uid !== pod.uid));
      await until("a new claim", async () => ![undefined, volume.claimUid].includes((await claim())?.metadata.uid));
      assert.equal((await claim()).spec.volumeName, undefined);
      return claim();
    }

    it("is made again by its StatefulSet", async () => {
      const [manifest] = statefulSet("db");
      manifest.spec.volumeClaimTemplates = [{ metadata: { name: "data" }, spec }];
      const before = await stranded("data-db-0", [manifest]);
      await replaceClaims((await through()).api, before.pod, [before.volume]);
      await untilReplaced("data-db-0", before);
    });

    it("is copied for a Deployment, even by a run that takes over after the claim was deleted", async () => {
      const before = await stranded("cache", deployment("web", { claims: ["cache"] }));
      const dying = await through(({ method }) => {
        if (method !== "POST") return undefined;
        dying.stop.abort(new Error("killed"));
        return "drop";
      });
      await assert.rejects(replaceClaims(dying.api, before.pod, [before.volume]), /killed/);
      assert.equal(await sandbox.api.get("PersistentVolumeClaim", claimOf("cache")), undefined);
      await until("the pod to show it", () => pods()[0].isReplacingClaims);
      await replaceClaims((await through()).api, pods()[0], []);
      const { metadata, spec: copied } = await untilReplaced("cache", before);
      assert.deepEqual([metadata.labels, copied.resources], [{ team: "shop" }, spec.resources]);
    });

    it("is left alone if it is no longer the one that was bound", async () => {
      const { pod, volume } = await stranded("cache", deployment("web", { claims: ["cache"] }));
      await replaceClaims((await through()).api, pod, [{ ...volume, claimUid: "an-earlier-one" }]);
      const { metadata } = await sandbox.api.get("PersistentVolumeClaim", claimOf("cache"));
      assert.deepEqual([metadata.uid, metadata.deletionTimestamp], [volume.claimUid, undefined]);
    });
  });
});
