import assert from "node:assert/strict";
import { drivers } from "../../../src/drivers/index.ts";
import { DriverRouter } from "../../../src/service/runs/driver-router.ts";

const GUARD = "guard-0123456789ab";
const member = { id: "server-1", name: "db-1", status: "running" };
const source = { name: GUARD, server: { id: member.id, read: () => Promise.resolve(member) } };

describe("the servers to drain", () => {
  it("are shown to a run that has no driver, until their drain ends", async () => {
    const router = new DriverRouter(undefined);
    await router.drainSources.add(source);
    const { groups, serverIds } = await router.observe([]);
    assert.deepEqual([groups.get(GUARD)?.members, [...serverIds]], [[member], [member.id]]);
    assert.equal(await router.readServer(member.id), member);
    await assert.rejects(async () => router.stopServer(member.id), /may only drain/);
    router.drainSources.remove(source);
    assert.equal((await router.observe([])).groups.size, 0);
  });

  it("are never changed, even where a driver could do that", async () => {
    const view = { groups: new Map([["blue", { name: "blue", members: [member] }]]), serverIds: new Set() };
    const host = { observe: () => Promise.resolve(view) };
    const router = new DriverRouter({ drivers, cluster: { driver: drivers.default.name }, host });
    await router.drainSources.add({ name: GUARD, group: "blue" });
    const group = (await router.observe([])).groups.get("blue");
    await assert.rejects(router.remove(group, [member]), /may only drain/);
    await assert.rejects(router.empty(group), /may only drain/);
    await assert.rejects(router.delete(group), /may only drain/);
  });
});
