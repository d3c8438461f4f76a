/** What the engine relies on in every driver. docs/contributing/writing-a-driver.md states the same rules in words. */
import assert from "node:assert/strict";
import { drivers } from "../../src/drivers/index.ts";
import type { CloudView, Group } from "../../src/engine/model/cloud.ts";
import type { Node } from "../../src/engine/model/cluster.ts";
import type { GroupRequest, PoolDriver } from "../../src/engine/ports.ts";
import { isTransient } from "../../src/lib/errors.ts";

export const CONTRACT_POOL = "workers";
const GROUP = "workers-0123abcd";

/** A driver on a cloud that has no group of `CONTRACT_POOL` yet, and has room for five of its servers. */
export interface DriverUnderTest {
  /** The name in the registry. The model's driver has none. */
  readonly name?: string;
  readonly driver: PoolDriver;
  readonly template: GroupRequest["template"];
  nodes(): readonly Node[];
  /** Lets the cloud work until the condition holds, and fails if it never does. */
  until(condition: () => Promise<boolean>): Promise<unknown>;
}

const idsOf = (group: Group | undefined): string[] =>
  (group?.members ?? []).flatMap(({ id, status }) => (status === "deleting" ? [] : id)).sort();

/** Adds the contract's tests to the suite that is being described. `arrange` runs before each of them. */
export function itKeepsTheDriverContract(arrange: () => DriverUnderTest | Promise<DriverUnderTest>): void {
  let subject: DriverUnderTest;
  let driver: PoolDriver;

  const observe = (): Promise<CloudView> => driver.observe(subject.nodes());
  const read = async (): Promise<Group | undefined> => (await observe()).groups.get(GROUP);

  async function requestFor(size: number): Promise<GroupRequest> {
    const view = await observe();
    const { settings } = (view.forPool?.get(CONTRACT_POOL) ?? view).defaults;
    const { template } = subject;
    const { imageId, flavor } = template;
    return { name: GROUP, pool: CONTRACT_POOL, size, imageId, flavor, template, settings };
  }

  async function settledAt(size: number): Promise<Group> {
    let group: Group | undefined;
    await subject.until(async () => {
      group = await read();
      const statuses = group?.members.map(({ status }) => status) ?? [];
      return group?.status === "stable" && statuses.join() === Array(size).fill("running").join();
    });
    assert.ok(group);
    assert.equal(group.size, size);
    return group;
  }

  async function created(size: number): Promise<Group> {
    await driver.create(await requestFor(size));
    return settledAt(size);
  }

  beforeEach(async () => {
    subject = await arrange();
    ({ driver } = subject);
  });

  it("shows a new group as soon as create resolves, and says which pool it was made for", async () => {
    await driver.create(await requestFor(2));
    const group = await read();
    assert.ok(group);
    assert.deepEqual([group.size, group.madeFor, group.controlPlane], [2, CONTRACT_POOL, false]);
    assert.equal(drivers.ofSettings(group.settings).name, subject.name ?? drivers.default.name);
  });

  it("boots the template's flavor, and lists and reads each server under one id", async () => {
    const group = await created(2);
    const { serverIds } = await observe();
    assert.equal(group.flavorName, subject.template.flavor.name);
    for (const { id, name } of group.members) {
      const server = await driver.readServer(id);
      assert.deepEqual([server?.id, server?.name, server?.status], [id.toLowerCase(), name, "running"]);
      assert.ok(serverIds.has(id));
    }
  });

  it("adds no server when a create or a grow is repeated, and never shrinks in a grow", async () => {
    const group = await created(1);
    await driver.create(await requestFor(1));
    for (const size of [2, 2, 1]) {
      await driver.grow(group, size, await requestFor(size));
      assert.equal((await read())?.size, 2);
    }
    assert.ok(idsOf(await settledAt(2)).includes(idsOf(group).join()));
  });

  it("removes exactly the server that is named, or refuses if it says that it cannot", async () => {
    const group = await created(3);
    const [first, chosen, last] = group.members;
    assert.ok(first && chosen && last);
    if (!group.can.removeByName) {
      await assert.rejects(driver.remove(group, [chosen]));
      assert.deepEqual(idsOf(await read()), idsOf(group));
      return;
    }
    await driver.remove(group, [chosen]);
    assert.equal((await read())?.size, 2);
    assert.deepEqual(idsOf(await settledAt(2)), [first.id, last.id].sort());
    assert.equal(await driver.readServer(chosen.id), undefined);
  });

  it("removes nothing from a group that has changed since it was read", async () => {
    const stale = await created(2);
    await driver.grow(stale, 3, await requestFor(3));
    const grown = await settledAt(3);
    const isRefusal = (error: unknown): boolean => isTransient(error) || !stale.can.removeByName;
    await assert.rejects(driver.remove(stale, stale.members.slice(0, 1)), isRefusal);
    assert.deepEqual(idsOf(await read()), idsOf(grown));
  });

  for (const method of ["empty", "delete"] as const) {
    it(`takes away all of a group's servers and no others in ${method}, which may be repeated`, async () => {
      const others = (await observe()).serverIds;
      const group = await created(2);
      await driver[method](group);
      await driver[method](group);
      await subject.until(async () => (await observe()).serverIds.size <= others.size);
      assert.deepEqual((await observe()).serverIds, others);
      for (const { id } of group.members) assert.equal(await driver.readServer(id), undefined);
    });
  }
}
