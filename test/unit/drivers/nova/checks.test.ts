import assert from "node:assert/strict";
import { driftOf } from "../../../../src/service/status/drift.ts";
import { adoptionErrors, selectedServerIds } from "../../../../src/drivers/nova/adoption-checks.ts";
import { assertSameClusterIdentity, assertSameServers } from "../../../../src/drivers/nova/identity-checks.ts";
import { checkServerGroup } from "../../../../src/drivers/nova/server-group-checks.ts";
import { resolveInCatalog } from "../../../../src/drivers/openstack/resolve-template.ts";
import { buildNovaTemplate } from "../../../../src/drivers/nova/template.ts";
import { ConfigError } from "../../../../src/lib/errors.ts";
import { POOL_LABEL } from "../../../../src/engine/model/node-state.ts";
import { node } from "../../../support/objects.ts";
import { group, journal } from "../../service/world.ts";
import { isFieldError } from "../../clients/openstack/support.ts";
import { SCOPE, journalFor, poolMetadata, templateFor, specOf } from "./support.ts";

const viewOf = (groups = [], serverIds = []) => ({
  groups: new Map(groups.map((each) => [each.name, each])),
  serverIds: new Set([...serverIds, ...groups.flatMap(({ members }) => members.map(({ id }) => id))]),
});
const nodeOn = (serverId, labels = {}, rest = {}) => node(`node-${serverId}`, { serverId, labels, ...rest });
const OURS = { [POOL_LABEL]: "workers" };

describe("telling a Nova pool's cluster and project from others", () => {
  const known = { name: "workers", journal: journalFor(specOf()), specs: [specOf()] };
  const fresh = (nova = {}) => ({ name: "workers", specs: [specOf(nova)] });
  const check = (pool, nodes, view) => () => assertSameServers(SCOPE, [pool], nodes, view);

  it("refuses another project, and another cluster's journal", () => {
    assert.throws(
      () => assertSameClusterIdentity(known, { ...SCOPE, project: "other" }),
      isFieldError("cloud", /are in project project/),
    );
    assert.throws(
      () => assertSameClusterIdentity(known, { ...SCOPE, cluster: "core" }),
      isFieldError("kubeconfig", /the name edge/),
    );
  });

  it("refuses a cluster that knows none of the servers of its name", () => {
    const view = viewOf([group("blue", ["a"])], ["x"]);
    assert.throws(check(fresh(), [nodeOn("x")], view), isFieldError("kubeconfig", /knows no server of edge/));
    check(fresh(), [nodeOn("a")], view)();
    check(known, [], view)();
  });

  it("does not take another region for the loss of every server", () => {
    assert.throws(check(known, [nodeOn("a", OURS)], viewOf()), isFieldError("kubeconfig", /region/));
    check(known, [nodeOn("a", OURS, { ready: false })], viewOf())();
    check(known, [nodeOn("a", OURS), nodeOn("master")], viewOf([], ["master"]))();
  });

  it("starts a pool in a cluster of foreign nodes only with nova.hybrid", () => {
    assert.throws(check(fresh(), [nodeOn("x")], viewOf()), /set nova.hybrid/);
    check(fresh({ hybrid: true }), [nodeOn("x")], viewOf())();
    check(fresh(), [], viewOf())();
  });
});

describe("adopting Nova servers", () => {
  const MASTER = { "node-role.kubernetes.io/control-plane": "true" };
  const fieldErrorsFor = ({ server = {}, nodes = [nodeOn("a")], nova = {}, pool = {} }) => {
    const spec = specOf(nova, { size: 1, ...pool });
    const base = { id: "a", name: "a", status: "running", imageId: "image", flavorId: "4", metadata: {} };
    const found = new Map([["a", server ? { ...base, onVolume: false, zone: "a", ...server } : undefined]]);
    const fieldErrors = adoptionErrors(
      found,
      { nova: spec.nova, template: templateFor(spec) },
      { nodes, view: viewOf() },
    );
    return new ConfigError(fieldErrors).message;
  };
  const cases = [
    ["servers that are as the config says", {}, /^$/],
    ["any count within a range", { pool: { size: undefined, minSize: 0, maxSize: 5 } }, /^$/],
    ["a server that does not exist", { server: null }, /has no server a/],
    [
      "another cluster's server",
      { server: { metadata: poolMetadata("blue", "core") } },
      /pool workers of cluster core/,
    ],
    ["a server with no Node", { nodes: [] }, /has no Node/],
    ["Magnum's server", { nodes: [nodeOn("a", { "magnum.openstack.org/role": "worker" })] }, /belongs to Magnum/],
    ["a node of the control plane", { nodes: [nodeOn("a", MASTER)] }, /of the control plane/],
    ["a server that has failed", { server: { status: "failed" } }, /is failed/],
    ["another image", { server: { imageId: "other" } }, /^image: .*runs image other/],
    ["another zone", { nova: { zones: ["b"] } }, /^nova.zones: .*zone a/],
    ["a boot volume that the config lacks", { server: { onVolume: true } }, /^nova.bootVolume: /],
    ["another count", { pool: { size: 2 } }, /^size: .*finds 1/],
  ];
  for (const [what, given, expected] of cases)
    it(`judges ${what}`, () => assert.match(fieldErrorsFor(given), expected));

  it("selects nodes of the control plane only for a control plane", () => {
    const { nova } = specOf({ adopt: { nodeSelector: { targetCluster: "edge" } } });
    const nodes = [
      nodeOn("a", { targetCluster: "edge" }),
      nodeOn("m", { targetCluster: "edge", ...MASTER }),
      nodeOn("x"),
    ];
    assert.deepEqual(selectedServerIds(nova, {}, nodes), ["a"]);
    assert.deepEqual(selectedServerIds(nova, { controlPlane: true }, nodes.slice(1)), ["m"]);
  });
});

describe("a server group", () => {
  const old = ["a", "b", "c"];
  const verdictOn = ({ limit = 10, policy = "soft-anti-affinity", members = old, rollout = {}, nova = {} }) => {
    const change = { spec: specOf(nova, { rollout }), leaving: old, staying: [] };
    const { fieldErrors, warnings } = checkServerGroup({ name: "apart", members, limit, policy }, change);
    return [new ConfigError(fieldErrors).message, ...warnings].join("");
  };
  const cases = [
    ["has room for both generations", { limit: 6 }, /^$/],
    ["lets a surge pass that the engine will lower", { limit: 5 }, /^$/],
    ["counts the members of others", { limit: 5, members: [...old, "x", "y", "z"] }, /would have 6 members/],
    ["counts no old server that is outside it", { limit: 3, members: [] }, /^$/],
    ["warns of hard anti-affinity", { policy: "anti-affinity" }, /needs 6 hosts/],
    ["asks for no more hosts than its quota has members", { policy: "anti-affinity", limit: 4 }, /needs 4 hosts/],
    ["refuses affinity over several zones", { policy: "affinity", nova: { zones: ["a", "b"] } }, /^nova.zones/],
  ];
  for (const [behaviour, given, expected] of cases) it(behaviour, () => assert.match(verdictOn(given), expected));
});

describe("drift", () => {
  const RANGE = { size: undefined, minSize: 2, maxSize: 4 };
  const driftWith = (config, ids, { imageId = "image-1", ...rest } = {}) => {
    const blue = group("blue", ids, { staleNodes: [], ...rest });
    const view = viewOf([{ ...blue, members: blue.members.map((member) => ({ ...member, imageId })) }]);
    const nodes = ids.map((id) => nodeOn(id, OURS));
    return driftOf(journal("workers", "image-1", config), view, nodes).join(" ");
  };

  it("is no count within a range", () => {
    assert.equal(driftWith(RANGE, ["a", "b", "c"]), "");
    assert.match(driftWith(RANGE, ["a"]), /size 1, not 2 to 4/);
  });

  it("is a node that an update in place has missed, and not the group's own image", () => {
    const config = { inPlace: { method: "rebuild" } };
    assert.equal(driftWith(config, ["a", "b"]), "");
    assert.match(driftWith(config, ["a", "b"], { imageId: "older" }), /update is missing from 2/);
  });

  it("is a Nova pool's stale Node", () => {
    const config = { ...RANGE, nova: { networks: ["private"] } };
    assert.equal(driftWith(config, ["a", "b"], { staleNodes: ["c"] }), "Node c has lost its server.");
  });
});

describe("a Nova pool whose image has been retired", () => {
  const retired = () => Promise.reject(new ConfigError([{ path: "image", message: "is gone." }]));
  const stored = journal("workers", "image-1", { size: 3, nova: { networks: ["private"] } });
  const resolve = (spec) =>
    resolveInCatalog({ image: retired, flavor: retired }, { spec, journal: stored }, buildNovaTemplate);

  it("goes on while it boots nothing", async () => {
    assert.equal((await resolve(specOf())).template.hash, stored.settled.hash);
  });

  it("cannot change its user data", () => assert.rejects(resolve(specOf({ userData: "new" })), /is gone/));
});
