import assert from "node:assert/strict";
import type { Check } from "./check.ts";
import { assertHas, UNKNOWN_ID, UUID } from "./expect.ts";
import { during, eventually } from "./fixtures.ts";

export function cinderCases(check: Check): void {
  check("shows a boot volume, and does not delete it", async ({ given, cinder, nova, volumes }) => {
    const server = await nova.server(await given.volumeBackedServer());
    const [id] = server.volumeIds;
    assertHas((await volumes.read(`GET volumes/${id}`)).volume, {
      id,
      status: "in-use",
      size: 1,
      bootable: "true",
      volume_type: "__DEFAULT__",
      volume_image_metadata: { image_id: await given.image() },
      attachments: [{ server_id: server.id, device: /^\/dev\/[sv]da$/ }],
    });
    assertHas(
      [await cinder.bootVolume(server), await cinder.isUnattached(id)],
      [{ id, size: 1, volume_type: "__DEFAULT__" }, false],
    );
    assertHas(await volumes.call(`DELETE volumes/${id}`), {
      status: 400,
      message: /^Invalid volume: Volume status must be available or error/,
    });
  });

  check("keeps a volume that was not to go with its server, until it is deleted", async (context) => {
    const { given, cinder, nova, volumes } = context;
    const flavorRef = await given.addFlavor("volume-only", { diskGiB: 0 });
    const { id } = await given.boot("keeps-volume", {
      flavorRef,
      ...(await given.bootVolume({ delete_on_termination: false })),
    });
    const [volumeId] = (await nova.server(id)).keptVolumeIds;
    assertHas(await given.show(id, "2.3"), {
      "os-extended-volumes:volumes_attached": [{ id: volumeId, delete_on_termination: false }],
    });
    await given.remove(id);
    assert.equal(await cinder.isUnattached(volumeId), true);
    assertHas(await volumes.call(`DELETE volumes/${volumeId}`), { status: 202 });
    await eventually("the volume to go", async () => (await volumes.call(`GET volumes/${volumeId}`)).status === 404);
  });

  check("answers 404 for a volume that it does not have", async ({ cinder, volumes }) => {
    for (const method of ["GET", "DELETE"]) {
      assertHas(await volumes.call(`${method} volumes/${UNKNOWN_ID}`), {
        status: 404,
        message: `Volume ${UNKNOWN_ID} could not be found.`,
      });
    }
    assert.equal(await cinder.isUnattached(UNKNOWN_ID), false);
    await cinder.deleteVolume(UNKNOWN_ID);
  });

  check("lists the volume types, and names the default", async ({ cinder, volumes }) => {
    const type = (await cinder.volumeTypes()).find(({ name }) => name === "__DEFAULT__");
    assertHas(type, { id: UUID });
    assertHas(await volumes.read("GET types/default"), { volume_type: type });
    assert.equal(await cinder.defaultVolumeType(), "__DEFAULT__");
  });

  check(
    "shows its quotas with what is used, and those of each type",
    async ({ given, operator, projectId, volumes, cinder }) => {
      await given.volumeBackedServer();
      const all = (await volumes.read("GET volumes/detail")).volumes;
      const [count, size] = [all.length, all.reduce((sum, volume) => sum + volume.size, 0)];
      await during(
        operator.setQuota({ volumes: 30, volumeGiB: -1, volumeTypes: { __DEFAULT__: { volumes: 20 } } }),
        async () => {
          assertHas((await volumes.read("GET limits")).limits.absolute, {
            maxTotalVolumes: 30,
            maxTotalVolumeGigabytes: -1,
            totalVolumesUsed: count,
            totalGigabytesUsed: size,
          });
          assertHas(Object.fromEntries(await cinder.quota()), {
            volumes: 30 - count,
            gigabytes: Infinity,
            volumes___DEFAULT__: 20 - count,
          });
          assertHas((await volumes.read(`GET os-quota-sets/${projectId}?usage=true`)).quota_set, {
            volumes: { limit: 30, in_use: count, reserved: 0 },
            gigabytes: { limit: -1, in_use: size, reserved: 0 },
            volumes___DEFAULT__: { limit: 20, in_use: count, reserved: 0 },
            gigabytes___DEFAULT__: { limit: -1, in_use: size, reserved: 0 },
            per_volume_gigabytes: { limit: -1 },
          });
        },
      );
      assertHas(await volumes.call(`GET os-quota-sets/${"0".repeat(32)}`), { status: 403 });
    },
  );
}
