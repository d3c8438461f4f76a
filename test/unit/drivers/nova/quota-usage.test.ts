import assert from "node:assert/strict";
import { NO_COMPUTE_LIMITS } from "../../../../src/clients/openstack/nova-limits.ts";
import { NovaQuotaReader } from "../../../../src/drivers/nova/quota-usage.ts";
import { server } from "../../clients/openstack/support.ts";
import { specOf, templateFor } from "./support.ts";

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
});
