import assert from "node:assert/strict";
import { NO_COMPUTE_LIMITS } from "../../../../src/clients/openstack/nova-limits.ts";
import { NovaQuotaReader } from "../../../../src/drivers/nova/quota-usage.ts";
import { server } from "../../clients/openstack/support.ts";
import { dropped, specOf, templateFor } from "./support.ts";

describe("the quotas of a Nova pool", () => {
  const neutron = { quota: async () => ({}) };

  it("include the room in its server group, which each old server gives back", async () => {
    const servers = ["a", "b", "c"].map((name) => server(name, { networks: ["private"] }));
    const nova = { serverGroups: async () => [{ id: "1", name: "apart", members: ["a", "b", "c", "theirs"] }] };
    const spec = specOf({ serverGroup: "apart" });
    const { quota, quotaUsageOf, usageOfServers } = await new NovaQuotaReader({ nova, neutron }).read(
      { ...NO_COMPUTE_LIMITS, serverGroupMembers: 6 },
      [{ name: "workers", specs: [spec] }],
      servers,
    );
    const usage = { perServer: { ports: 1, "members of server group apart": 1 } };
    assert.deepEqual(quota.others, { "members of server group apart": 2 });
    assert.deepEqual(quotaUsageOf({ pool: "workers", template: templateFor(spec) }), usage);
    assert.deepEqual(await usageOfServers(servers), usage);
  });

  it("say nothing of an old server whose boot volume cannot be read, and ask again later", async () => {
    const servers = [server("a", { imageId: undefined, networks: ["private"], keptVolumeIds: [] })];
    const cinder = {
      quota: async () => new Map(),
      defaultVolumeType: async () => "ssd",
      bootVolume: () => Promise.reject(dropped()),
    };
    const pools = [{ name: "workers", specs: [specOf({ bootVolume: { size: 9 } })] }];
    const { usageOfServers } = await new NovaQuotaReader({ cinder, neutron }).read(NO_COMPUTE_LIMITS, pools, servers);
    assert.equal(await usageOfServers(servers), undefined);
    cinder.bootVolume = async () => ({ id: "root", size: 9 });
    assert.equal((await usageOfServers(servers)).perServer["GiB of volumes"], 9);
  });
});
