import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "yaml";
import { parseAgentSpec } from "../../../../src/agent/spec.ts";
import { hookPatch } from "../../../../src/agent/heat/resource-registry.ts";
import { RootStacks } from "../../../../src/agent/heat/root-stacks.ts";
import { HeatStacks } from "../../../../src/clients/openstack/heat-stacks.ts";
import { heatSchema } from "../../../../src/config/schema/heat.ts";
import { toFieldErrors } from "../../../../src/config/schema/objects.ts";
import { CREATED, isFieldError } from "../../clients/openstack/support.ts";

/** A session whose every reply comes from `answer(url)`. */
const sessionOf = (answer) => ({
  endpoint: async () => "http://cloud.test/v1",
  send: async ({ url }) => ({ status: 200, headers: {}, json: answer(url) }),
});

describe("the heat section", () => {
  const cases = [
    [{ maxUnavailable: 0 }, "maxUnavailable"],
    [{ servers: ["workers//server"] }, "servers[0]"],
    [{ rollout: { drainTimeout: 30 } }, "rollout.drainTimeout"],
    [{ rollout: { maxSurge: 1 } }, "rollout.maxSurge"],
    [{ hooks: { nodeReady: [] } }, "hooks.nodeReady"],
  ];
  for (const [section, path] of cases) {
    it(`refuses ${JSON.stringify(section)}`, () => {
      assert.deepEqual(
        toFieldErrors(heatSchema.safeParse(section).error).map((each) => each.path),
        [path],
      );
    });
  }

  const folder = join(import.meta.dirname, "../../../../examples/heat");
  for (const name of readdirSync(folder)) {
    it(`accepts the example ${name}`, () => {
      assert.equal(parseAgentSpec(parse(readFileSync(join(folder, name), "utf8"))).heat.stackHooks, "install");
    });
  }
});

describe("a stack's hooks", () => {
  const withHooks = (hooks) => ({ resource_registry: { resources: { group: { "*": { server: { hooks } } } } } });
  const patch = (hooks, wanted) => hookPatch(withHooks(hooks), ["group/*/server"], wanted);

  it("keeps other people's, on the way in and out", () => {
    const all = ["post-create", "pre-update", "pre-delete"];
    assert.deepEqual(patch("post-create", "install"), withHooks(all));
    assert.deepEqual(patch(all, "remove"), withHooks(["post-create"]));
  });

  it("starts no update where they are as wanted", () => {
    assert.equal(patch(["pre-delete", "pre-update"], "install"), undefined);
    assert.equal(patch([], "remove"), undefined);
  });

  it("leaves a failed stack alone, as an update would take up what failed", async () => {
    const notices = [];
    const heat = { read: async () => ({}), mergeEnvironment: () => assert.fail("updated") };
    const wanted = {
      settings: heatSchema.parse({ stackHooks: "install" }),
      observer: { notice: (_, text) => notices.push(text) },
    };
    await new RootStacks(heat, wanted).ensureHooks({ id: "1", name: "edge", status: "UPDATE_FAILED" });
    assert.match(notices.join(), /edge is UPDATE_FAILED/);
  });
});

describe("the stacks of a Magnum cluster", () => {
  function open(stackIds, known) {
    const group = (stack_id) => ({ uuid: "u", name: "g", role: "worker", is_default: true, node_count: 1, stack_id });
    const versions = [{ id: "v1", max_version: "1.12" }];
    const session = sessionOf(() => ({ versions, nodegroups: stackIds.map(group) }));
    const cloud = { session, findCluster: async () => ({ uuid: "c", name: "prod" }) };
    const heat = { find: async (id) => (known.includes(id) ? { id } : undefined) };
    return RootStacks.open(cloud, heat, { access: { cluster: "prod" }, settings: heatSchema.parse({}) });
  }

  it("are each watched once, and so are those of later groups", async () => {
    const stackIds = ["main", "main", null];
    const roots = await open(stackIds, ["main", "later"]);
    stackIds.push("later");
    assert.deepEqual(await roots.list(), { roots: [{ id: "main" }, { id: "later" }], missing: [] });
  });

  it("must exist", () => assert.rejects(open(["kube-abcde"], []), isFieldError("heat", /Only Magnum's Heat driver/)));
});

describe("the stacks that the settings name", () => {
  const heat = { find: async (name) => (name === "edge" ? { id: "1", name } : undefined) };
  const open = (stacks) => RootStacks.open({ source: "OS_CLOUD" }, heat, { settings: heatSchema.parse({ stacks }) });

  it("are watched though one of them is missing", async () => {
    const roots = await open(["gone", "edge"]);
    assert.deepEqual(await roots.list(), { roots: [{ id: "1", name: "edge" }], missing: ["gone"] });
  });

  it("cannot all be missing", () =>
    assert.rejects(open(["gone"]), isFieldError("heat.stacks", /no stack gone.*OS_CLOUD/)));
});

describe("listing events", () => {
  it("pages back as far as it is asked to, and gives the oldest first", async () => {
    const start = Date.parse(CREATED);
    const newestFirst = Array.from({ length: 1000 }, (_, index) => ({
      id: String(999 - index),
      event_time: new Date(start + (999 - index) * 1000).toISOString().replace(".000Z", ""),
      resource_status: "UPDATE_COMPLETE",
      links: [{ rel: "stack", href: "http://elsewhere.test/v1/p/stacks/member/1" }],
    }));
    let pages = 0;
    const session = sessionOf(({ searchParams }) => {
      const from = newestFirst.findIndex(({ id }) => id === searchParams.get("marker")) + 1;
      pages++;
      return { events: newestFirst.slice(from, from + Number(searchParams.get("limit"))) };
    });
    const events = await new HeatStacks(session).events({ name: "edge", id: "0" }, { since: start + 500_000 });
    assert.deepEqual(
      events.map(({ id }) => Number(id)),
      Array.from({ length: 500 }, (_, index) => 500 + index),
    );
    assert.equal(pages, 3);
  });
});
