import assert from "node:assert/strict";
import { ReplyError } from "../../../../src/clients/openstack/http/reply.ts";
import { Cinder } from "../../../../src/clients/openstack/cinder.ts";
import { Neutron } from "../../../../src/clients/openstack/neutron.ts";
import { Nova } from "../../../../src/clients/openstack/nova.ts";
import { QuotaReader, quotaOf } from "../../../../src/drivers/openstack/quota.ts";

/** Answers 403 to every path that has no reply. */
const sessionWith = (replies) => ({
  endpoint: async () => "http://127.0.0.1",
  projectId: async () => "project",
  async send({ url }) {
    const json = replies[url.pathname];
    if (json) return { status: 200, json };
    throw new ReplyError({ service: "A service", about: "a read", status: 403, headers: {}, json: undefined });
  },
});

describe("a limit of 0", () => {
  const cases = [
    ["is none if its default is 0 too", { used: 0, byDefault: 0 }, [0, Infinity]],
    ["is none even for instances if servers exist all the same", { used: 4, byDefault: 0 }, [Infinity, Infinity]],
    ["holds if it was set for this project", { used: 4, byDefault: 20 }, [0, 0]],
    ["is none for cores in use if the defaults cannot be read", { used: 4 }, [0, Infinity]],
    ["holds if nothing speaks against it", { used: 0 }, [0, 0]],
  ];
  for (const [behaviour, { used, byDefault }, free] of cases) {
    it(behaviour, async () => {
      const limits = { maxTotalInstances: 0, maxTotalCores: 0, maxTotalRAMSize: -1 };
      const absolute = { ...limits, totalInstancesUsed: used, totalCoresUsed: used, totalRAMUsed: used };
      const defaults = byDefault !== undefined && { quota_set: { instances: byDefault, cores: byDefault } };
      const session = sessionWith({ "/limits": { limits: { absolute } }, "/os-quota-sets/project/defaults": defaults });
      const { instances, vcpus } = await new Nova(session).quota();
      assert.deepEqual([instances, vcpus], free);
    });
  }
});

describe("quotas that the user may not read", () => {
  it("limit nothing", async () => {
    const session = sessionWith({});
    const reader = new QuotaReader({ cinder: new Cinder(session), neutron: new Neutron(session) });
    const others = { ...(await reader.network("")), ...(await reader.volumes("")) };
    const unlimited = { instances: Infinity, vcpus: Infinity, ramMiB: Infinity, others: {} };
    assert.deepEqual(quotaOf(await new Nova(session).quota(), others), unlimited);
  });
});
