import assert from "node:assert/strict";
import { describeReplacement } from "../../../src/cli/replace/confirmation.ts";
import { chooseTargets } from "../../../src/cli/replace/targets.ts";
import { lastAppliedSpec } from "../../../src/service/replace/replace-servers.ts";
import { isSameTemplate } from "../../../src/engine/model/generation.ts";
import { buildTemplate } from "../../../src/drivers/index.ts";
import { parsePool } from "../../../src/config/schema/pool.ts";

const flavor = { id: "3", name: "m1.large", vcpus: 4, ramMiB: 8192 };
const config = { image: "old", flavor: "m1.large", size: 2, nova: { networks: ["private"] } };
const settled = { ...buildTemplate(parsePool("web", config), "old-id", flavor), group: "web-1" };

const node = (name, pool?) => ({
  name,
  serverId: `id-${name}`,
  ready: true,
  badConditions: [],
  labels: { "node-rollout/pool": pool },
});
const live = (name, names, operation?) => ({
  name,
  journal: { pool: name, settled, operation },
  members: names.map((own) => ({ member: { id: `id-${own}`, name: own, status: "running" }, node: node(own, name) })),
});
const pools = [live("web", ["web-node-0", "web-node-11"]), live("db", ["db-node-0", "db-node-1"])];
const others = [node("master-0"), node("gpu-0", "gpu"), node("web-node-7", "web")];
const choose = (words, among = pools) =>
  chooseTargets(words, among, [...among.flatMap(({ members }) => members.map((member) => member.node)), ...others]);

describe("replace", () => {
  const found: [string, string[], string][] = [
    ["a node's name", ["web-node-0"], "id-web-node-0"],
    ["a server's id in capitals", ["ID-DB-NODE-0"], "id-db-node-0"],
    ["an index that one pool has", ["1"], "id-db-node-1"],
    ["an index in a pool", ["web/0"], "id-web-node-0"],
    ["one node named twice", ["11", "web-node-11"], "id-web-node-11"],
    ["a node whose server is gone", ["web-node-7"], "id-web-node-7"],
  ];
  for (const [what, words, serverId] of found) {
    it(`takes ${what}`, () => {
      const { targets, errors } = choose(words);
      assert.deepEqual([targets.map((target) => target.serverId), errors], [[serverId], []]);
    });
  }

  const refused: [string, RegExp][] = [
    ["0", /fits 2 nodes.*web\/0 \(web-node-0\) or db\/0/],
    ["master-0", /belongs to no pool/],
    ["gpu-0", /belongs to pool gpu, which this config lacks/],
    ["db/11", /No node has .* "db\/11".* web-node-0, /],
  ];
  for (const [word, pattern] of refused) {
    it(`explains what is wrong with ${word}`, () => assert.match(choose([word]).errors.join(), pattern));
  }

  it("goes on with an unfinished replacement, and spares a successor that has the same name", () => {
    const unfinished = [live("web", ["web-node-0", "web-node-1"], { target: settled, established: ["id-web-node-0"] })];
    for (const word of ["web-node-1", "gone"]) {
      assert.deepEqual(choose([word], unfinished), { targets: [], resumed: ["web"], errors: [] });
    }
  });

  it("boots what the pool has, whatever the config has moved on to", () => {
    const movedOn = parsePool("web", { ...config, image: "new", flavor: "m1.small", size: 9, rollout: { soak: "1s" } });
    const spec = lastAppliedSpec(movedOn, { settled });
    assert.ok(isSameTemplate(buildTemplate(spec, "old-id", flavor), settled));
    assert.deepEqual([spec.image, spec.flavor, spec.rollout.soak], ["old", "3", 1000]);
  });

  it("refuses during a rollout, and with server settings that the pool does not have", () => {
    const operation = { target: { ...settled, hash: "other" } };
    assert.throws(() => lastAppliedSpec(parsePool("web", config), { settled, operation }), /under way or unfinished/);
    const moved = parsePool("web", { ...config, nova: { networks: ["other"] } });
    assert.throws(() => lastAppliedSpec(moved, { settled }), /nova: has changed/);
  });

  it("warns of a power-off only for a server that runs and is silent", () => {
    const [{ member, node: ready }] = pools[0].members;
    const silent = {
      ...ready,
      ready: false,
      unreachable: true,
      badConditions: ["Ready=Unknown: Kubelet stopped posting node status."],
    };
    const warns = (target) =>
      /POWERED OFF/.test(describeReplacement({ journal: pools[0].journal, targets: [target], drift: [] }).join());
    const targets = [
      { member, node: ready },
      { member, node: silent },
      { member: { ...member, status: "off" }, node: silent },
    ];
    assert.deepEqual(targets.map(warns), [false, true, false]);
  });
});
