import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { parseJournal } from "../../src/engine/journal.ts";
import { ConfigMapJournal } from "../../src/clients/kubernetes/state/journal.ts";
import { connectKubernetes } from "../../src/clients/kubernetes/index.ts";
import { LeaseLock } from "../../src/clients/kubernetes/state/lease-lock.ts";
import { restoreReplicas } from "../../src/clients/kubernetes/drain/surge-undo.ts";
import { type BareCluster, startBareCluster } from "../sandbox/cluster/bare.ts";
import { until } from "../sandbox/until.ts";
import { deploy, deployment } from "../sandbox/workloads.ts";
import { useFakes } from "../unit/clients/kubernetes/fake-server.ts";
import { relayTo } from "../unit/clients/kubernetes/relay.ts";

describe("what a rollout keeps on a real API server", () => {
  let sandbox: BareCluster;
  const { fake, defer } = useFakes();
  before(async () => (sandbox = await startBareCluster()));
  afterEach(() => sandbox.reset());
  after(() => sandbox.stop());

  const through = (faultOf = () => undefined) => fake(relayTo(sandbox.endpointOf("operator"), faultOf));
  const isWrite = ({ method }) => method !== "GET";

  /** Loses the reply to every other write. */
  function losingReplies() {
    let writes = 0;
    return (request) => (isWrite(request) && writes++ % 2 === 0 ? "lose-reply" : undefined);
  }

  describe("the journal", () => {
    const open = async (faultOf?) => new ConfigMapJournal((await through(faultOf)).api);
    const stored = { name: "node-rollout-workers", namespace: "kube-system" };
    const CONFLICT = { message: /journal of pool workers .* changed by another runner/, transient: false };

    it("keeps one text for each pool, and no other ConfigMap", async () => {
      await sandbox.api.create({ kind: "ConfigMap", metadata: { ...stored, name: "node-rollout-notes" } });
      const journal = await open();
      await Promise.all([journal.write("workers", "1"), journal.write("workers", "2"), journal.write("gpu", "é")]);
      assert.deepEqual(Object.fromEntries(await (await open()).readAll()), { gpu: "é", workers: "2" });
      assert.deepEqual((await sandbox.api.get("ConfigMap", stored)).data, { "journal.json": "2" });
      await journal.remove("gpu");
      await journal.remove("gpu");
      assert.deepEqual([...(await journal.readAll()).keys()], ["workers"]);
    });

    it("holds the journal of 10,000 nodes that are all being replaced and removed", async () => {
      const ids = Array.from({ length: 10_000 }, () => randomUUID());
      const removals = ids.toSorted().map((serverId, at) => ({
        serverId,
        group: "workers-1a2b3c4d",
        nodeName: `production-workers-1a2b3c4d-${randomUUID().slice(0, 6)}`,
        sizeAfter: ids.length - at,
      }));
      const operation = { established: ids, replacing: ids.toReversed(), removals };
      const text = JSON.stringify({ version: 1, operation });
      const journal = await open(losingReplies());
      await journal.write("workers", text);
      assert.ok((await (await open()).readAll()).get("workers") === text);
      const { data } = await sandbox.api.get("ConfigMap", stored);
      assert.throws(() => parseJournal("workers", data["journal.json"]), { reason: "IncompatibleRelease" });
      await journal.write("workers", "short");
      assert.deepEqual((await sandbox.api.get("ConfigMap", stored)).data, { "journal.json": "short" });
    });

    it("refuses to overwrite or remove what it has not read", async () => {
      const [ours, theirs] = [await open(), await open()];
      await theirs.write("workers", "same");
      await assert.rejects(ours.write("workers", "same"), CONFLICT);
      await ours.readAll();
      await theirs.write("workers", "theirs");
      await assert.rejects(ours.write("workers", "ours"), CONFLICT);
      await assert.rejects(ours.remove("workers"), CONFLICT);
      assert.equal((await ours.readAll()).get("workers"), "theirs");
      await theirs.remove("workers");
      await assert.rejects(ours.write("workers", "ours"), CONFLICT);
    });

    it("minds an edit of the text, but not a new label", async () => {
      const journal = await open();
      await journal.write("workers", "1");
      await sandbox.api.patch("ConfigMap", stored, { metadata: { labels: { backup: "yes" } } });
      await journal.write("workers", "2");
      const edited = await sandbox.api.patch("ConfigMap", stored, { data: { "journal.json": "edited" } });
      assert.equal(edited.metadata.labels.backup, "yes");
      await assert.rejects(journal.write("workers", "3"), CONFLICT);
    });

    it("knows its own write when the reply was lost", async () => {
      const journal = await open(losingReplies());
      await journal.write("workers", "1");
      await journal.write("workers", "2");
      assert.equal((await (await open()).readAll()).get("workers"), "2");
      await journal.remove("workers");
      assert.equal(await sandbox.api.get("ConfigMap", stored), undefined);
    });

    it("goes on after a write that arrived but was reported as failed", async () => {
      let fault;
      const journal = await open(() => fault);
      await journal.write("workers", "1");
      fault = "lose-reply";
      await assert.rejects(journal.write("workers", "2"), { transient: true });
      fault = undefined;
      await journal.write("workers", "3");
      assert.equal((await journal.readAll()).get("workers"), "3");
    });
  });

  describe("the lock", () => {
    const TIMING = { leaseMs: 3000, renewDeadlineMs: 2000, renewMs: 100, pollMs: 50, requestMs: 10_000 };
    const PATIENT = { ...TIMING, leaseMs: 60_000, renewDeadlineMs: 40_000 };
    const stored = { name: "node-rollout", namespace: "kube-system" };
    const holder = async () => (await sandbox.api.get("Lease", stored))?.spec.holderIdentity;

    async function runner(identity, timing = PATIENT, faultOf?) {
      const { api, stop } = await through(faultOf);
      const lock = new LeaseLock(api, identity, timing);
      const [waits, states] = [[], []];
      const listener = { onWait: (message) => waits.push(message), onChange: () => states.push(lock.state()) };
      return { lock, stop, waits, states, acquire: () => lock.acquire(listener) };
    }

    it("refuses a live holder by name, even to a runner of the same name", async () => {
      const [first, second] = [await runner("ci@build-1"), await runner("ci@build-1")];
      await first.acquire();
      await assert.rejects(second.acquire(), /ci@build-1 holds Lease kube-system\/node-rollout since \d{4}/);
      await second.lock.release();
      assert.deepEqual([first.lock.state(), await holder()], ["held", "ci@build-1"]);
    });

    it("gives the lock to one of several runners that start at once", async () => {
      const runners = await Promise.all(["a", "b", "c"].map((name) => runner(name)));
      const outcomes = await Promise.allSettled(runners.map(({ acquire }) => acquire()));
      assert.deepEqual(outcomes.map(({ status }) => status).sort(), ["fulfilled", "rejected", "rejected"]);
    });

    it("is deleted on release after an abort, so that the next runner does not wait", async () => {
      const [first, second] = [await runner("first"), await runner("second")];
      await first.acquire();
      first.stop.abort();
      await first.lock.release();
      assert.equal(await holder(), undefined);
      await second.acquire();
      assert.deepEqual(second.waits, []);
    });

    for (const year of [2001, 2099]) {
      it(`waits out a dead holder whose clock read ${year}`, async () => {
        const spec = {
          holderIdentity: "dead",
          leaseDurationSeconds: 9999,
          renewTime: `${year}-01-01T00:00:00.000000Z`,
        };
        await sandbox.api.create({ kind: "Lease", metadata: stored, spec });
        const next = await runner("next", { ...PATIENT, leaseMs: 500 });
        const startedAt = performance.now();
        await next.acquire();
        assert.ok(performance.now() - startedAt >= 500);
        assert.match(next.waits.join(), /dead is still running/);
        assert.equal(await holder(), "next");
      });
    }

    it("pauses while it cannot renew, and takes the Lease again even if it was deleted", async () => {
      let fault;
      const { acquire, states } = await runner("first", TIMING, () => fault);
      await acquire();
      fault = "drop";
      await until("a pause", () => states.at(-1) === "paused");
      await sandbox.api.delete("Lease", stored);
      fault = undefined;
      await until("the lock", async () => states.at(-1) === "held" && (await holder()) === "first");
    });

    it("pauses before another runner can take over, and is then lost", async () => {
      let fault;
      const [first, second] = [await runner("first", TIMING, () => fault), await runner("second", TIMING)];
      await first.acquire();
      fault = "drop";
      await until("a pause", () => first.lock.state() === "paused");
      await second.acquire();
      fault = undefined;
      await until("the loss", () => first.states.at(-1) === "lost");
      await first.lock.release();
      assert.equal(await holder(), "second");
    });

    it("holds on through lost replies", async () => {
      const { acquire, lock, states, waits } = await runner("first", PATIENT, losingReplies());
      await acquire();
      const renewals = new Set();
      await until(
        "renewals",
        async () => renewals.add((await sandbox.api.get("Lease", stored)).spec.renewTime).size > 3,
      );
      assert.deepEqual([lock.state(), states, waits], ["held", [], []]);
    });

    it("lasts 15 s, and goes when the connection closes", async () => {
      const signal = new AbortController().signal;
      const connection = await connectKubernetes({ kubeconfig: sandbox.kubeconfig, env: {}, signal, identity: "me" });
      defer(() => connection.close());
      await connection.lock.acquire({ onWait: assert.fail, onChange: () => undefined });
      assert.equal((await sandbox.api.get("Lease", stored)).spec.leaseDurationSeconds, 15);
      await connection.close();
      assert.equal(await holder(), undefined);
    });
  });

  describe("a surge annotation", () => {
    const web = { name: "web", namespace: "default" };
    const autoscaler = (minReplicas, maxReplicas) => ({
      kind: "HorizontalPodAutoscaler",
      metadata: web,
      spec: { scaleTargetRef: { apiVersion: "apps/v1", kind: "Deployment", name: "web" }, minReplicas, maxReplicas },
    });

    async function sizes() {
      const bounds = (await sandbox.api.get("HorizontalPodAutoscaler", web))?.spec;
      const { replicas } = (await sandbox.api.get("Deployment", web)).spec;
      return bounds ? [replicas, bounds.minReplicas, bounds.maxReplicas] : [replicas];
    }

    async function assertNoTrace() {
      const lists = ["Deployment", "ReplicaSet", "HorizontalPodAutoscaler"].map((kind) => sandbox.api.list(kind));
      assert.doesNotMatch(JSON.stringify(await Promise.all(lists)), /node-rollout/);
    }

    beforeEach(async () => {
      await sandbox.boot("one");
      await deploy(sandbox.api, deployment("web"));
    });

    /** As format version 1 leaves a Deployment whose autoscaler allowed one replica. */
    async function surge() {
      await sandbox.api.apply(autoscaler(2, 2));
      await sandbox.api.patch("HorizontalPodAutoscaler", web, { spec: { minReplicas: 2, maxReplicas: 2 } });
      const { uid } = (await sandbox.api.get("HorizontalPodAutoscaler", web)).metadata;
      const autoscalers = [{ name: "web", uid, minReplicas: 1, maxReplicas: 1 }];
      const annotations = {
        "node-rollout/surge": JSON.stringify({ version: 1, pool: "workers", replicas: 1, autoscalers }),
      };
      await sandbox.api.patch("Deployment", web, { metadata: { annotations }, spec: { replicas: 2 } });
    }

    it("is undone, however often that is repeated", async () => {
      const { api } = await through(losingReplies());
      await surge();
      await until("the second pod", () => sandbox.pods.list().length === 2);
      await restoreReplicas(api, web);
      const restored = await restoreReplicas(api, web);
      assert.deepEqual([restored.replicas, restored.surgedFor], [1, undefined]);
      await assertNoTrace();
    });

    it("is undone after a kill at each write of the undoing", async () => {
      const successor = await through();
      for (let allowed = 0, finished = false; !finished; allowed++) {
        let writes = 0;
        const dying = await through((request) => {
          if (!isWrite(request) || ++writes <= allowed) return undefined;
          dying.stop.abort(new Error("killed"));
          return "drop";
        });
        await surge();
        try {
          await restoreReplicas(dying.api, web);
          finished = true;
        } catch (error) {
          assert.equal(error.message, "killed");
        }
        await restoreReplicas(successor.api, web);
        assert.deepEqual(await sizes(), [1, 1, 1]);
        await assertNoTrace();
      }
    });

    it("keeps what the owner has changed since", async () => {
      const { api } = await through();
      await surge();
      await sandbox.api.patch("HorizontalPodAutoscaler", web, { spec: { maxReplicas: 9 } });
      await sandbox.api.patch("Deployment", web, { spec: { replicas: 4 } });
      await restoreReplicas(api, web);
      assert.deepEqual(await sizes(), [4, 1, 9]);
      await assertNoTrace();
    });

    it("leaves alone a Deployment that has none, or is gone", async () => {
      const { api } = await through();
      await sandbox.api.patch("Deployment", web, { spec: { replicas: 2 } });
      assert.equal((await restoreReplicas(api, web)).replicas, 2);
      const gone = { ...web, name: "gone" };
      assert.equal(await restoreReplicas(api, gone), undefined);
    });

    it("does not guess at a record from a later release", async () => {
      const annotations = { "node-rollout/surge": JSON.stringify({ version: 2, pool: "workers" }) };
      await sandbox.api.patch("Deployment", web, { metadata: { annotations } });
      await assert.rejects(restoreReplicas((await through()).api, web), /Deployment default\/web .* Upgrade/);
    });
  });
});
