import assert from "node:assert/strict";
import { Glance } from "../../../../src/clients/openstack/glance.ts";
import { HeatStacks } from "../../../../src/clients/openstack/heat-stacks.ts";
import { Transport } from "../../../../src/clients/openstack/http/transport.ts";
import { Magnum } from "../../../../src/clients/openstack/magnum/api.ts";
import { ServerMetadata } from "../../../../src/clients/openstack/nova-metadata.ts";
import { Neutron } from "../../../../src/clients/openstack/neutron.ts";
import { Nova } from "../../../../src/clients/openstack/nova.ts";
import { serverIdsIn } from "./support.ts";
import { Octavia } from "../../../../src/clients/openstack/octavia.ts";
import { answer, useFakes } from "../kubernetes/fake-server.ts";

const TIME = "2026-01-01T00:00:00Z";
const STACK = { name: "s", id: "1" };
const ids = (count) => Array.from({ length: count }, (_, at) => `id-${at}`);

const linked = (key) => (items, href) => ({ [key]: items, ...(href && { [`${key}_links`]: [{ rel: "next", href }] }) });
const withNext = (key) => (items, next) => ({ [key]: items, next });
const server = { name: "n", status: "ACTIVE", created: TIME };
const member = { address: "a", protocol_port: 1, weight: 1, admin_state_up: true };

/** How each list is wrapped, what an item needs beside its id, and our call. */
const LISTS = {
  "Nova's servers": [linked("servers"), server, (session) => new Nova(session).servers("n")],
  "Nova's server ids": [linked("servers"), {}, (session) => serverIdsIn(new Nova(session))],
  "Nova's metadata": [linked("servers"), server, (session) => new ServerMetadata(session).servers()],
  "Magnum's clusters": [withNext("clusters"), { name: "c" }, (session) => new Magnum(session).clusters()],
  "Magnum's groups": [
    withNext("nodegroups"),
    { name: "g", role: "worker", is_default: false, node_count: 1 },
    (session) => new Magnum(session).groups("c"),
  ],
  "Neutron's ports": [linked("ports"), {}, (session) => new Neutron(session).ports()],
  "Neutron's networks": [linked("networks"), { name: "n" }, (session) => new Neutron(session).networks("n")],
  "Neutron's security groups": [
    linked("security_groups"),
    { name: "n" },
    (session) => new Neutron(session).securityGroups("n"),
  ],
  "Octavia's pools": [
    linked("pools"),
    { loadbalancers: [{ id: "b" }] },
    (session) => new Octavia(session).poolsOf("b"),
  ],
  "Octavia's members": [
    linked("members"),
    { ...member, provisioning_status: "ACTIVE", operating_status: "ONLINE" },
    (session) => new Octavia(session).members({ id: "p" }),
  ],
};

describe("a list", () => {
  const { serve, fake, defer } = useFakes();

  /** Pages by marker, and links to the next page whenever one is full. Its links hold no filter, and no real host. */
  async function cloudWith(wrap, fields, all, { size = 1000, meddle } = {}) {
    const queries = [];
    const { url } = await serve(({ url: { pathname, searchParams: query } }, response) => {
      if (pathname === "/") return answer(response, { versions: [{ id: "v1", max_version: "1.12" }] });
      queries.push(query);
      const from = all.indexOf(query.get("marker")) + 1;
      const page = all.slice(from, from + Number(query.get("limit") ?? size));
      const next = page.length === size ? `${pathname}?limit=${size}&marker=${page.at(-1)}` : undefined;
      const { status = 200, shown: lastProgress = page } = meddle?.(queries.length) ?? {};
      return answer(
        response,
        wrap(
          lastProgress.map((id) => ({ id, uuid: id, ...fields })),
          next,
        ),
        status,
      );
    });
    const transport = new Transport({ tls: {}, env: {}, signal: new AbortController().signal });
    defer(() => transport.close());
    const session = {
      endpoint: async () => `${url}/v1`,
      send: (call) => transport.send(call),
      projectId: async () => "p",
    };
    return { session, queries };
  }

  for (const [what, [wrap, fields, read]] of Object.entries(LISTS)) {
    it(`of ${what} may be empty, end on a full page, or hold thousands`, async () => {
      for (const all of [0, 1000, 2501].map(ids)) {
        const { session, queries } = await cloudWith(wrap, fields, all);
        assert.deepEqual(
          (await read(session)).map((item) => item.id ?? item.uuid ?? item),
          all,
        );
        for (const key of queries[0].keys()) assert.deepEqual(queries.at(-1).getAll(key), queries[0].getAll(key));
      }
    });
  }

  it("of Glance's images is read to its end, in pages of 25", async () => {
    const { session } = await cloudWith(withNext("images"), { name: "n", status: "active" }, ids(1001), { size: 25 });
    await assert.rejects(new Glance(session).image("n"), /1001 images are named "n"/);
  });

  it("of Heat's events pages by marker alone", async () => {
    const links = [{ rel: "stack", href: "http://127.0.0.1/v1/p/stacks/s/1" }];
    for (const all of [0, 1000, 1201].map(ids)) {
      const fields = { event_time: TIME, resource_status: "CREATE_COMPLETE", links };
      const { session } = await cloudWith((events) => ({ events }), fields, all);
      assert.deepEqual(
        (await new HeatStacks(session).events(STACK)).map(({ id }) => id),
        all.toReversed(),
      );
    }
  });

  const serverIds = async (meddle) => {
    const { session } = await cloudWith(linked("servers"), {}, ids(5), { size: 2, meddle });
    return serverIdsIn(new Nova(session));
  };

  it("goes on past a page that a filter has emptied", async () => {
    assert.deepEqual(await serverIds((count) => count === 1 && { shown: [] }), ids(5).slice(2));
  });

  for (const status of [400, 404]) {
    it(`starts again on a ${status} for a deleted marker, and is never taken for empty or short`, async () => {
      assert.deepEqual(await serverIds((count) => count === 3 && { status }), ids(5));
      await assert.rejects(
        serverIds((count) => count % 2 === 0 && { status }),
        { transient: true, message: /losing its place/ },
      );
    });
  }

  it("of Kubernetes objects may be empty, null, or hold thousands", async () => {
    for (const all of [null, [], ids(2501)]) {
      const { api } = await fake(({ url: { searchParams: query } }, response) => {
        const from = Number(query.get("continue"));
        const to = from + Number(query.get("limit"));
        answer(response, {
          items: all && all.slice(from, to),
          metadata: { continue: to < all?.length ? `${to}` : "" },
        });
      });
      assert.deepEqual((await api.list("/things", (raw) => raw)).items, all ?? []);
    }
  });

  it("of Kubernetes objects is refused if it goes round", async () => {
    const { api } = await fake((_, response) => answer(response, { items: [1], metadata: { continue: "same" } }));
    await assert.rejects(
      api.list("/things", (raw) => raw),
      /never ends/,
    );
  });
});
