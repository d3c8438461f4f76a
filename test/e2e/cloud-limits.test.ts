import assert from "node:assert/strict";
import { parsePool } from "../../src/config/schema/pool.ts";
import { planPools } from "../../src/service/plan/plan.ts";
import { adoptedPool, describeDraining, novaPool, sandbox } from "../support/draining.ts";

async function planOf(config) {
  const spec = parsePool("workers", { image: "new", flavor: "m1.large", size: 2, ...config });
  const { pools, gaps } = await planPools({
    access: { cluster: "prod" },
    env: sandbox.env,
    cwd: sandbox.dir,
    specs: [spec],
  });
  assert.deepEqual(gaps, []);
  return pools[0];
}

const blockersOf = async (config) => (await planOf(config)).blockers.map(({ message }) => message).join("\n");

describeDraining("what the cloud would refuse", () => {
  it("blocks the plan of a Nova pool, and a tight quota only lowers its surge", async () => {
    const { cloud } = sandbox;
    const bootVolume = { size: 10, type: "ssd" };
    const { blue, roll, assertReplaced } = await novaPool({ size: 2, nova: { bootVolume } });
    const nova = { networks: ["private"], bootVolume };
    const ports = cloud.compute.networking.ports.length;
    for (const [quota, blocker] of [
      [{ ports }, /ports: 1 needed, 0 free/],
      [{ volumes: 2 }, /volumes: 1 needed, 0 free/],
      [{ volumeGiB: 29 }, /GiB of volumes: 10 needed, 9 free/],
      [{ volumeTypes: { ssd: { volumeGiB: 25 } } }, /GiB of volumes of type ssd: 10 needed, 5 free/],
      [{ cores: 0 }, /cores: \d+ needed, 0 free/],
      [{ unifiedLimits: true, instances: 20 }, /^$/],
    ]) {
      cloud.quota = quota;
      assert.match(await blockersOf({ nova }), blocker, JSON.stringify(quota));
    }

    cloud.quota = {};
    cloud.addFlavor({ name: "diskless", vcpus: 4, ramMiB: 8192, diskGiB: 0 });
    cloud.addImage({ name: "large", minDiskGiB: 50 });
    cloud.addImage({ name: "hungry", minRamMiB: 65_536 });
    const local = { networks: ["private"] };
    for (const [config, blocker] of [
      [{ flavor: "diskless", nova: local }, /diskless has no disk.* set nova.bootVolume/],
      [{ flavor: "diskless", nova }, /^$/],
      [{ image: "large", nova }, /needs a disk of 50 GiB, and the boot volume has 10/],
      [{ image: "large", nova: local }, /needs a disk of 50 GiB, and flavor m1.large has 40/],
      [{ image: "hungry", nova }, /needs 65536 MiB of RAM/],
    ]) {
      assert.match(await blockersOf(config), blocker, JSON.stringify(config));
    }

    const { id } = sandbox.serverOf(blue[0]);
    cloud.lockServer(id);
    assert.match(await blockersOf({ nova }), new RegExp(`${id}\\) is locked`));
    cloud.unlockServer(id);

    cloud.quota = { unifiedLimits: true, instances: 20, volumeTypes: { ssd: { volumes: 3 } } };
    const run = roll();
    await run.ends("done");
    run.assertSaid(/surge is lowered from 2 to 1.*volumes of type ssd/);
    assert.equal((await assertReplaced({ maxServers: 3 })).serversRequested, 2);
  });

  it("blocks the plan of a Magnum pool", async () => {
    const { cloud } = sandbox;
    const { assertUntouched } = await adoptedPool({ size: 2, labels: { boot_volume_size: "20" }, keyPair: "theirs" });
    const config = { adopt: "default-worker" };
    const volumeGiB = cloud.compute.volumes.all.reduce((sum, { sizeGiB }) => sum + sizeGiB, 0);
    for (const [quota, blocker] of [
      [{ serverGroups: 2 }, /server groups: 1 needed, 0 free/],
      [{ ports: cloud.compute.networking.ports.length }, /ports: 1 needed, 0 free/],
      [{ volumeGiB: volumeGiB + 19 }, /GiB of volumes: 20 needed, 19 free/],
      [{ serverGroups: 3, volumeGiB: volumeGiB + 20 }, /^$/],
    ]) {
      cloud.quota = quota;
      assert.match(await blockersOf(config), blocker, JSON.stringify(quota));
    }
    cloud.quota = { serverGroupMembers: 2 };
    assert.match(await blockersOf({ ...config, size: 3 }), /3 servers.* server group members is 2/);
    cloud.addImage({ name: "large", minDiskGiB: 30 });
    assert.match(await blockersOf({ ...config, image: "large" }), /needs a disk of 30 GiB, and the boot volume has 20/);
    assert.match((await planOf(config)).warnings.join(), /no SSH key, because the cluster's key pair "theirs"/);
    await assertUntouched();
  });

  it("counts on no port of a Heat stack whose image is deleted", async () => {
    const { cloud } = sandbox;
    await adoptedPool({ size: 3 });
    const config = { adopt: "default-worker", size: 3 };
    const inUse = cloud.compute.networking.ports.length;
    cloud.quota = { ports: inUse + 1 };
    assert.equal(await blockersOf(config), "");
    cloud.deleteImage("old");
    assert.match(await blockersOf(config), /ports: 3 needed, 1 free/);
    cloud.quota = { ports: inUse + 3 };
    assert.equal(await blockersOf(config), "");
  });
});
