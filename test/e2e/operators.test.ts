import assert from "node:assert/strict";
import {
  ArgoWorkflows,
  CloudNativePg,
  KubeVirt,
  Longhorn,
  Rook,
  Strimzi,
  ZalandoPostgres,
} from "../sandbox/operators/index.ts";
import { deployment } from "../sandbox/workloads.ts";
import { evictedPods, sandbox } from "../support/draining.ts";
import { assertRemedyIsAllowed, describeOperators, poolWith } from "../support/operators.ts";

const evictionsOf = (record, pattern) => evictedPods(record).filter((pod) => pattern.test(pod)).length;

describeOperators("operators under default settings", () => {
  it("rolls Longhorn one node at a time, past the pods that it puts back with nodeName", async () => {
    const pool = await poolWith(() => ({ longhorn: new Longhorn(sandbox, { backingImage: true }) }));
    const record = await pool.assertRolls({ limits: { maxMovesPerPod: Infinity } });

    assert.equal(evictionsOf(record, /instance-manager/), 3);
    // Creation times are whole seconds, so a pod that is put back in the second of the cordon is evicted again.
    assert.equal(new Set(evictedPods(record).filter((pod) => pod.includes("backing-image-manager"))).size, 3);
    assert.equal(pool.longhorn.healthyReplicas().length, 3);
  });

  it("refuses Rook's OSD on a node's disk, and rolls its portable daemons once that OSD is purged", async () => {
    const pool = await poolWith(([hostOsdOn]) => ({
      rook: new Rook(sandbox, { hostOsdOn }),
      kafka: new Strimzi(sandbox),
      zalando: new ZalandoPostgres(sandbox, { master: 0 }),
    }));
    const refusal = await pool.roll().ends("refused");
    assert.match(refusal, /remove Deployment rook-ceph\/rook-ceph-osd-3 from that node, through its operator/);
    assert.doesNotMatch(refusal, /osd-[012]|mon-|crashcollector/);
    assertRemedyIsAllowed(refusal);
    await pool.assertUntouched();

    await pool.rook.purgeHostOsd();
    await sandbox.referee.start();
    const record = await pool.assertRolls();
    assert.equal(evictionsOf(record, /rook-ceph-(osd|mon)/), 6);
    assert.equal(evictionsOf(record, /^kafka\//), 3);
    // The replica's node may be cordoned after the master's, and then the master's role moves to it and on again.
    assert.ok([1, 2].includes(pool.zalando.switchovers), `${pool.zalando.switchovers} switchovers`);
  });

  it("lets CloudNativePG and Patroni switch over, Strimzi roll its brokers, and KubeVirt migrate", async () => {
    const pool = await poolWith(() => ({
      cnpg: new CloudNativePg(sandbox),
      zalando: new ZalandoPostgres(sandbox, { master: 1 }),
      kafka: new Strimzi(sandbox, { drainCleaner: "default", catchUpMs: 1500 }),
      kubevirt: new KubeVirt(sandbox, [
        { name: "live", evictionStrategy: "LiveMigrate", disk: "ReadWriteMany" },
        { name: "plain", evictionStrategy: "None", disk: "ReadWriteOnce" },
      ]),
    }));
    const record = await pool.assertRolls();

    assert.ok(pool.cnpg.switchovers > 0 && pool.zalando.switchovers > 0);
    assert.deepEqual(pool.kubevirt.migrated, ["live"]);
    assert.equal(evictionsOf(record, /virt-launcher-plain/), 1);
  });

  it("lets a workflow finish, and moves single instances, a tolerant replica and brokers under a closed budget", async () => {
    // Magnum's CoreDNS has this toleration. The selector keeps it from escaping to the master.
    const tolerations = [{ operator: "Exists", effect: "NoSchedule" }];
    const dns = deployment("dns", { spec: { tolerations, nodeSelector: { "magnum.openstack.org/role": "worker" } } });
    const build = () => ({
      cnpg: new CloudNativePg(sandbox, { instances: 1, enablePDB: false }),
      argo: new ArgoWorkflows(sandbox),
      zalando: new ZalandoPostgres(sandbox, { instances: 1 }),
      kafka: new Strimzi(sandbox, { drainCleaner: "legacy", catchUpMs: 1500 }),
    });
    const pool = await poolWith(build, { workloads: [dns] });
    const record = await pool.assertRolls({
      async meanwhile(run) {
        await run.waitsFor(/argo\/build-compile .*finish/);
        await run.until("all other pods have moved", () => run.progress.podsLeft <= 1);
        await pool.argo.finishFirstStep();
      },
    });

    assert.equal(pool.argo.phase, "Succeeded");
    assert.equal(record.workloads["default/dns"].lowestReady, 1);
  });

  it("stops at a database of one instance, and goes on once it has a second", async () => {
    const pool = await poolWith(() => ({ cnpg: new CloudNativePg(sandbox, { instances: 1 }) }), { size: 1 });
    const stop = await pool.roll({ drainTimeout: "3s" }).ends("stopped");
    assert.match(stop, /pod cnpg\/pg-1 .*PodDisruptionBudget cnpg\/pg-primary .*second healthy replica/);
    assertRemedyIsAllowed(stop);

    await pool.cnpg.update({ instances: 2 });
    await pool.assertRolls();
    assert.equal(pool.cnpg.switchovers, 1);
  });

  it("stops at a machine that cannot migrate, and goes on once it is restarted", async () => {
    const machine = { name: "stuck", evictionStrategy: "LiveMigrate", disk: "ReadWriteOnce" };
    const pool = await poolWith(() => ({ kubevirt: new KubeVirt(sandbox, [machine]) }), { size: 1 });
    const stop = await pool.roll({ drainTimeout: "3s" }).ends("stopped");
    assert.match(stop, /pod machines\/virt-launcher-stuck-\S+ .*not live-migratable/);
    assertRemedyIsAllowed(stop);

    await pool.kubevirt.restart("stuck");
    await pool.assertRolls();
    assert.deepEqual(pool.kubevirt.migrated, []);
  });
});
