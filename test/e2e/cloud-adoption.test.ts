import assert from "node:assert/strict";
import { findImportProposals } from "../../src/service/import/import.ts";
import { until } from "../sandbox/until.ts";
import { deployment } from "../sandbox/workloads.ts";
import { describeDraining, novaPool, sandbox, startRun } from "../support/draining.ts";
import { violations } from "../sandbox/referee/index.ts";

const timing = { bootMs: 50, removeMs: 20, podStartMs: 50, podStopMs: 20, detachMs: 20 };
const workloads = [deployment("web", { replicas: 3, budget: { maxUnavailable: 1 } })];

async function importedConfigs(cluster) {
  const place = { access: { cluster }, env: sandbox.env, cwd: sandbox.dir };
  const proposals = await findImportProposals(place, AbortSignal.timeout(60_000));
  return proposals.flatMap(({ config }) => (config ? JSON.parse(JSON.stringify(config)) : []));
}

async function assertNoViolations() {
  assert.deepEqual(violations(await sandbox.referee.record(), { keptKeys: ["node-rollout/pool"] }), []);
}

const serversOn = (imageId) => sandbox.servers.list().filter((server) => server.imageId === imageId);

describeDraining("servers that others created", () => {
  it("are imported from a deleted image and flavor, and their successors keep their settings", async () => {
    const { cloud } = sandbox;
    const { compute } = cloud;
    const byHand = (name, allowedAddressPairs) => ({
      name,
      bootVolumeGiB: 9,
      volumeType: "ssd",
      configDrive: true,
      metadata: { team: "shop", rack: name },
      securityGroups: ["nodes"],
      serverGroup: { name: "apart", policy: "soft-anti-affinity" },
      ports: [
        { allowedAddressPairs },
        { network: "flat", networkPortSecurity: false },
        { network: "routed", portSecurity: false },
      ],
    });
    const [pods, virtualIp] = [{ address: "10.244.0.0/16" }, { address: "10.0.0.200" }];
    const ownPods = { address: "10.244.7.0/24" };
    const servers = [byHand("one", [pods, ownPods]), byHand("two", [pods, virtualIp])];
    const { userData } = await sandbox.novaScenario({ servers, workloads, timing });
    await sandbox.cluster.api.patch(
      "Node",
      { name: "one" },
      { spec: { podCIDRs: [ownPods.address], podCIDR: ownPods.address } },
    );
    cloud.deleteImage("old");
    cloud.deleteFlavor("m1.large");

    const [config] = await importedConfigs("edge");
    const { adopt, zones, networks, ...settings } = config.nova;
    assert.deepEqual(networks, ["private", "flat", "routed"]);
    assert.deepEqual(settings, {
      securityGroups: ["nodes"],
      ports: {
        private: { allowedAddressPairs: [{ ipAddress: pods.address }, { ipAddress: virtualIp.address }] },
        routed: { portSecurity: false },
      },
      serverGroup: "apart",
      bootVolume: { size: 9, type: "ssd" },
      metadata: { team: "shop" },
      configDrive: true,
    });
    const run = (changes = {}, nova = config.nova) =>
      startRun({ ...config, ...changes, nova: { ...nova, userData } }, { access: { cluster: "edge" } });

    const refusal = await run({}, { adopt, zones, networks, bootVolume: { size: 9 } }).ends("refused");
    assert.deepEqual(refusal.match(/(?<=set nova\.).*(?=\.)/g).sort(), [
      'bootVolume.type to "ssd"',
      'ports.private.allowedAddressPairs to [{"ipAddress":"10.244.0.0/16"},{"ipAddress":"10.0.0.200"}]',
      "ports.routed.portSecurity to false",
      'securityGroups to ["nodes"]',
      'serverGroup to "apart"',
    ]);
    const adoption = run();
    await adoption.ends("done");
    assert.deepEqual(adoption.warnings, []);
    assert.match(await run({ size: 3 }).ends("refused"), /has no image/);

    const image = cloud.addImage({ name: "ubuntu:24.04" });
    const bump = { image: "ubuntu:24.04", flavor: "m1.medium" };
    await run(bump).ends("done");
    const nodes = compute.networking.securityGroups.find(({ name }) => name === "nodes");
    assert.equal(serversOn(image).length, 2);
    for (const server of serversOn(image)) {
      const { serverGroupId, configDrive, metadata } = compute.placement(server);
      assert.deepEqual(
        [compute.serverGroups.get(serverGroupId).name, configDrive, metadata.team],
        ["apart", true, "shop"],
      );
      assert.deepEqual(
        compute.networking
          .portsOf(server.id)
          .map((port) => [
            port.portSecurity,
            port.securityGroupIds,
            port.allowedAddressPairs.map(({ address }) => address),
          ]),
        [
          [true, [nodes.id], [pods.address, virtualIp.address]],
          [false, [], []],
          [false, [], []],
        ],
      );
    }
    await run({ ...bump, size: 1 }).ends("done");
    assert.deepEqual(compute.unattached(), []);
    await assertNoViolations();
  });

  it("are not rolled while that would lose an address pair that they have gained since", async () => {
    const { userData, serverIds } = await sandbox.novaScenario({ servers: [{ name: "one" }], timing });
    const run = (image, nova = {}) =>
      startRun(
        {
          image,
          flavor: "m1.large",
          size: 1,
          nova: { networks: ["private"], userData, adopt: { servers: serverIds }, ...nova },
        },
        { access: { cluster: "edge" } },
      );
    await run("old").ends("done");
    sandbox.cloud.compute.networking.portsOf(serverIds[0])[0].allowedAddressPairs = [{ address: "10.0.0.200" }];
    sandbox.cloud.addImage({ name: "new" });
    assert.match(await run("new").ends("refused"), /allowed address pair 10.0.0.200/);
    const chosen = run("new", { ports: { private: { allowedAddressPairs: [] } } });
    await chosen.ends("done");
    chosen.assertSaid(/warning: Adopted server one has the allowed address pair/);
  });

  for (const [retirement, retire] of Object.entries({
    deleted: () => sandbox.cloud.deleteImage("old"),
    deactivated: () => sandbox.cloud.deactivateImage("old"),
  })) {
    it(`are adopted, shrunk and rolled under Heat, though their image is ${retirement}`, async () => {
      const groups = [{ name: "default-worker", size: 3 }];
      await sandbox.scenario({ driver: "heat", groups, workloads, timing });
      retire();
      const [config] = await importedConfigs("prod");
      await startRun(config).ends("done");
      const shrink = startRun({ ...config, size: 2 });
      await shrink.ends("done");
      shrink.assertSaid(/Heat cannot shrink node group default-worker/);
      const image = sandbox.cloud.addImage({ name: "new" });
      await startRun({ ...config, size: 2, image: "new", rollout: { maxSurge: 1 } }).ends("done");
      const { serverIds } = (await sandbox.cloud.groups("prod")).find(({ name }) => name === "default-worker");
      assert.deepEqual([serverIds.filter((id) => sandbox.servers.get(id)), serversOn(image).length], [[], 2]);
      const again = startRun({ ...config, size: 2, image: "new" });
      await again.ends("done");
      assert.deepEqual(again.notices, []);
      await assertNoViolations();
    });
  }

  for (const driver of ["heat", "vexxhost"]) {
    it(`are rolled under ${driver} from a further group whose flavor is deleted`, async () => {
      const groups = [
        { name: "default-worker", size: 1 },
        { name: "extra", size: 1, flavor: "m1.medium" },
      ];
      await sandbox.scenario({ driver, groups, timing });
      sandbox.cloud.deleteFlavor("m1.medium");
      const config = (await importedConfigs("prod")).find(({ adopt }) => adopt === "extra");
      await startRun(config).ends("done");
      await startRun({ ...config, flavor: "m1.large" }).ends("done");
      const { removals } = await sandbox.referee.record();
      assert.equal(removals.length, 1);
      await assertNoViolations();
    });
  }
});

describeDraining("the ports that a Nova pool creates", () => {
  it("are deleted after a failed server, and after a run that was cut short", async () => {
    const ports = { private: { allowedAddressPairs: [{ ipAddress: "10.244.0.0/16" }] } };
    const { roll } = await novaPool({ nova: { ports } });
    const { cloud } = sandbox;
    cloud.faults.loseCreateRequests = 1;
    const killed = roll();
    await until("the request to be lost", () => cloud.faults.loseCreateRequests === 0);
    await killed.interrupt();
    assert.equal(cloud.compute.unattached().length, 1);

    // The port that was left holds the last of the quota.
    cloud.quota = { ports: cloud.compute.networking.ports.length };
    cloud.faults.failNextServers = 1;
    await roll().ends("done");
    assert.deepEqual(cloud.compute.unattached(), []);
  });
});
