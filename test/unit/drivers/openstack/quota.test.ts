import assert from "node:assert/strict";
import { QuotaReader } from "../../../../src/drivers/openstack/quota.ts";
import { dropped } from "../nova/support.ts";

describe("reading the quotas of Neutron and Cinder", () => {
  for (const [service, read] of [
    ["neutron", "network"],
    ["cinder", "volumes"],
  ]) {
    it(`does not wait at every poll for a ${service} that does not answer`, async () => {
      const clock = { time: 0, now: () => clock.time };
      let requests = 0;
      const quota = async () => {
        requests++;
        clock.time += 40_000;
        throw dropped();
      };
      const reader = new QuotaReader({ [service]: { quota } }, clock);
      for (const servers of ["a", "b", "c"]) await reader[read](servers);
      assert.equal(requests, 1);
      clock.time += 400_000;
      await reader[read]("d");
      assert.equal(requests, 2);
    });
  }
});
