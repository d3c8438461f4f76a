import assert from "node:assert/strict";
import type { Check } from "./check.ts";
import { assertHas, UNKNOWN_ID, UUID } from "./expect.ts";
import { during, eventually } from "./fixtures.ts";

/** It is on loopback, where the simulation's HAProxy may safely connect. */
const MEMBER = { address: "127.0.0.2", protocol_port: 9 };

export function octaviaCases(check: Check): void {
  let made;

  /** A load balancer with the pool "web", which has one member, and the empty pool "checked", which has a monitor. */
  async function balancer({ given, octavia, operator }) {
    const pools = [
      { name: given.name("web"), members: [{ ...MEMBER, name: "first" }] },
      { name: given.name("checked"), monitor: true },
    ];
    const id = await (made ??= operator.addBalancer({ name: given.name("edge"), pools }));
    const settled = () =>
      eventually("the load balancer", async () => (await octavia.readBalancer(id)).status === "ACTIVE");
    await settled();
    const [[web], [checked]] = await Promise.all(pools.map(({ name }) => octavia.findPools(name)));
    return { id, web, checked, settled, members: `lbaas/pools/${web.id}/members` };
  }

  check("shows a load balancer and its pools", async (context) => {
    const { given, balancing, octavia } = context;
    const { id, web, checked } = await balancer(context);
    assertHas((await balancing.read(`GET lbaas/loadbalancers/${id}`)).loadbalancer, {
      name: given.name("edge"),
      provider: "amphora",
      provisioning_status: "ACTIVE",
    });
    assertHas(
      [web, checked],
      [
        { balancerId: id, monitored: false },
        { balancerId: id, monitored: true },
      ],
    );
    assert.deepEqual(new Set(await octavia.poolsOf(id)), new Set([web, checked]));
    assert.deepEqual(await octavia.findPools(web.id), [web]);
    assert.deepEqual([await octavia.findPools(UNKNOWN_ID), await octavia.poolsOf(UNKNOWN_ID)], [[], []]);
    const paged = await balancing.pagedIds(`lbaas/pools?loadbalancer_id=${id}&limit=1`, "pools");
    assert.deepEqual(paged.sort(), [web.id, checked.id].sort());
  });

  check("shows a member", async (context) => {
    const { members } = await balancer(context);
    const defaults = { weight: 1, admin_state_up: true, backup: false, monitor_port: null, subnet_id: null, tags: [] };
    assertHas((await context.balancing.read(`GET ${members}`)).members, [
      {
        id: UUID,
        name: "first",
        ...MEMBER,
        ...defaults,
        provisioning_status: "ACTIVE",
        operating_status: "NO_MONITOR",
      },
    ]);
  });

  check("adds, drains, disables and removes a member", async (context) => {
    const { balancing, octavia } = context;
    const { web, members, settled } = await balancer(context);
    const second = async () => (await settled(), await octavia.members(web)).find(({ name }) => name === "second");
    const wanted = {
      name: "second",
      address: MEMBER.address,
      port: 10,
      monitorPort: 11,
      weight: 5,
      enabled: true,
      tags: ["a", "b"],
    };
    await octavia.add(web, wanted);
    const { id, tags, ...added } = await second();
    assertHas({ ...added, tags: tags.toSorted() }, { ...wanted, status: "ACTIVE", health: "NO_MONITOR" });

    await octavia.update(web, id, { weight: 0, tags: ["c"] });
    assertHas(await second(), { weight: 0, enabled: true, tags: ["c"], status: "ACTIVE" });
    assertHas(await balancing.call(`PUT ${members}/${id}`, { member: { admin_state_up: false } }), {
      status: 200,
      body: { member: { provisioning_status: "PENDING_UPDATE" } },
    });
    assertHas(await second(), { weight: 0, enabled: false, tags: ["c"] });

    await octavia.remove(web, id);
    assert.equal(await second(), undefined);
    assertHas(await balancing.call(`DELETE ${members}/${id}`), { status: 404, message: `Member ${id} not found.` });
  });

  check("answers 404 for what it does not have", async (context) => {
    const { balancing, octavia } = context;
    const { web, members } = await balancer(context);
    const requests = [
      ["Load Balancer", `GET lbaas/loadbalancers/${UNKNOWN_ID}`],
      ["Pool", `GET lbaas/pools/${UNKNOWN_ID}/members`],
      ["Pool", `DELETE lbaas/pools/${UNKNOWN_ID}/members/${UNKNOWN_ID}`],
      ["Member", `PUT ${members}/${UNKNOWN_ID}`, { member: { weight: 0 } }],
      ["Member", `DELETE ${members}/${UNKNOWN_ID}`],
    ];
    for (const [kind, request, body] of requests) {
      assertHas(
        [request, await balancing.call(request, body)],
        [request, { status: 404, message: `${kind} ${UNKNOWN_ID} not found.` }],
      );
    }
    await octavia.remove({ ...web, id: UNKNOWN_ID }, UNKNOWN_ID);
    await octavia.update(web, UNKNOWN_ID, { weight: 0 });
    await octavia.remove(web, UNKNOWN_ID);
  });

  check("refuses a second member on one address and port, and too high a weight", async (context) => {
    const { members } = await balancer(context);
    assertHas(await context.balancing.call(`POST ${members}`, { member: MEMBER }), {
      status: 409,
      message: "Another member on this pool is already using ip 127.0.0.2 on protocol_port 9",
    });
    assertHas(await context.balancing.call(`POST ${members}`, { member: { ...MEMBER, weight: 257 } }), { status: 400 });
  });

  check("refuses every write while a change is under way", async (context) => {
    const { balancing, octavia, operator } = context;
    const { id, web, members } = await balancer(context);
    const [first] = await octavia.members(web);
    await during(operator.pauseBalancer(id), async () => {
      const replies = [
        await balancing.call(`POST ${members}`, { member: { ...MEMBER, protocol_port: 12 } }),
        await balancing.call(`PUT ${members}/${first.id}`, { member: { weight: 0 } }),
        await balancing.call(`DELETE ${members}/${first.id}`),
      ];
      const immutable = { status: 409, message: `Load Balancer ${id} is immutable and cannot be updated.` };
      assertHas(replies, [immutable, immutable, immutable]);
      await assert.rejects(octavia.remove(web, first.id), { reason: "WaitingForLoadBalancer" });
    });
  });
}
