import assert from "node:assert/strict";
import { ServerLister } from "../../../../src/clients/openstack/server-lister.ts";
import { server } from "./support.ts";

const named = (prefix, count) => Array.from({ length: count }, (_, index) => server(`${prefix}${index}`));
const byId = (servers) => servers.toSorted((a, b) => a.id.localeCompare(b.id));

/** A project whose Nova counts the requests that it gets, and the servers that it describes in detail. */
function project(watched, others, { matches = (filter, name) => new RegExp(filter, "i").test(name) } = {}) {
  const servers = new Map([...watched, ...others].map((each) => [each.id, each]));
  const cost = { requests: 0, details: 0 };
  const answer = (found, details = found.length) => {
    cost.requests++;
    cost.details += details;
    return found.map((each) => ({ ...each }));
  };
  const nova = {
    servers: async (filter) => answer([...servers.values()].filter(({ name }) => !filter || matches(filter, name))),
    server: async (id) => answer(servers.has(id) ? [servers.get(id)] : [])[0],
    serverSummaries: async () =>
      answer(
        [...servers.values()].map(({ id, name }) => ({ id, name })),
        0,
      ),
  };
  const clock = { time: 0, now: () => clock.time };
  const lister = new ServerLister(nova, clock);
  const watchedIds = new Set(watched.map(({ id }) => id));
  /** Asserts that the list is true, and returns what it cost. */
  async function poll() {
    Object.assign(cost, { requests: 0, details: 0 });
    assert.deepEqual(byId(await lister.list(({ id }) => watchedIds.has(id))), byId([...servers.values()]));
    return [cost.requests, cost.details];
  }
  return { servers, clock, watchedIds, poll };
}

describe("polling a project's servers", () => {
  const workers = () => named("workers-a1-", 40);
  const cases = [
    ["a small project", workers(), named("web-", 50), [1, 90]],
    ["a large project", workers(), named("web-", 3000), [2, 40]],
    ["others whose names start alike but for case", workers(), named("Web-", 3000), [2, 40]],
    ["two pools", [...workers(), ...named("ingress-", 3)], named("web-", 3000), [3, 43]],
    ["names that the others share", [server("web-"), server("wéb.(1")], named("web-", 3000), [3, 2]],
    ["a name with the signs of a regular expression", [server("(a|b")], named("web-", 3000), [2, 1]],
    ["many names that no filter can find", named("é", 40), named("web-", 100), [2, 140]],
  ];
  for (const [what, watched, others, cost] of cases) {
    it(`sees each change to a watched server, and reads little else, with ${what}`, async () => {
      const { poll } = project(watched, others);
      assert.deepEqual(await poll(), [1, watched.length + others.length]);
      for (const each of watched) each.status = "off";
      assert.deepEqual(await poll(), cost);
    });
  }

  it("sees any server come, go or change its name at once", async () => {
    const { servers, poll } = project(workers(), named("web-", 3000));
    await poll();
    for (const id of ["workers-a1-0", "web-0"]) servers.delete(id);
    for (const id of ["workers-b2-0", "db"]) servers.set(id, server(id, { status: "building" }));
    servers.get("web-1").name = "mail";
    assert.deepEqual(await poll(), [4, 42]);
  });

  it("reads a server afresh as soon as it is watched", async () => {
    const { servers, watchedIds, poll } = project(workers(), named("web-", 3000));
    await poll();
    servers.get("web-2999").status = "off";
    watchedIds.add("web-2999");
    await poll();
  });

  it("reads every server's details again after five minutes", async () => {
    const { servers, clock, poll } = project(workers(), named("web-", 3000));
    await poll();
    servers.get("web-0").status = "off";
    clock.time = 5 * 60_000;
    assert.deepEqual(await poll(), [1, 3040]);
  });

  it("stays true where the name filter is not a regular expression", async () => {
    const watched = workers();
    const { poll } = project(watched, named("web-", 100), { matches: (filter, name) => name.includes(filter) });
    await poll();
    watched[0].status = "off";
    assert.deepEqual(await poll(), [3, 140]);
  });
});
