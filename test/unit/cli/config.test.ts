import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { stackOwnership } from "../../../src/config/pool-ownership.ts";
import { deployedPoolsOf } from "../../../src/config/stack-state.ts";
import { parseSpec, readSpec } from "../../../src/config/spec-file.ts";
import { runCommand } from "../../../src/cli/program.ts";
import { ownerOf } from "../../../components/provider/state.ts";
import { ROLLOUT_TYPE } from "../../../src/config/resource-types.ts";

const POOLS = "{ w: { image: a, flavor: b, size: 1 } }";
const FLEET = `pools: ${POOLS}\nclusters: { a: { context: a }, b: { context: b } }`;
const VALUES = { cluster: "prod", pools: '{"w":{"image":"a","flavor":"b","size":1}}' };

describe("the command's config", () => {
  const cwd = mkdtempSync(join(tmpdir(), "node-rollout-cli-"));
  after(() => rmSync(cwd, { recursive: true }));

  for (const [form, text] of Object.entries({
    YAML: `cluster: prod\nregion:\npools: ${POOLS}`,
    JSON: JSON.stringify({ cluster: "prod", pools: JSON.parse(VALUES.pools) }),
    "prefixed keys": `node-rollout:cluster: prod\nnode-rollout:pools: ${POOLS}`,
    "a stack's file": `encryptionsalt: x\nconfig:\n  openstack:password: { secure: x }\n  node-rollout:cluster: prod\n  pools: ${POOLS}`,
  })) {
    it(`reads ${form}`, () => assert.deepEqual(parseSpec(text, "f").values, VALUES));
  }

  for (const encoding of ["utf8", "utf16le"]) {
    it(`reads ${encoding} as Windows saves it`, async () => {
      writeFileSync(join(cwd, "spec"), `\ufeffcluster: prod\r\npools: ${POOLS}\r\n`, encoding);
      assert.deepEqual((await readSpec("spec", cwd)).values, VALUES);
    });
  }

  const good = `cluster: prod\npools: ${POOLS}`;
  for (const [what, args, text, pattern] of [
    ["no source", "plan", "", /--stack NAME or --spec FILE/],
    ["two sources", "plan --spec f --stack s", "", /cannot be used with/],
    ["an unknown format", "plan --spec f --format xml", "", /text, markdown, json/],
    ["a missing file", "apply --spec nope", "", /Cannot read the spec nope/],
    ["an empty file", "apply --spec f", "", /must hold a map/],
    ["broken YAML, without quoting it", "apply --spec f", "kubeconfig: hunter2: x", /^(?!.*hunter2).*at line 1/s],
    [
      "a secret",
      "apply --spec f",
      "config: { node-rollout:kubeconfig: { secure: x } }",
      /kubeconfig is a secret.*--stack/,
    ],
    ["a key given twice", "apply --spec f", `${good}\nnode-rollout:cluster: b`, /both cluster and/],
    ["a bad pool", "apply --spec f", good.replace("1", "many"), /\n {2}pools\.w\.size: /],
    ["a misspelt way in", "abort --spec f", "cluster: a\nkubeconfg: b", /Did you mean "kubeconfig"/],
    ["a command for one cluster of many", "abort --spec f", FLEET, /Choose it with --cluster, out of: a, b\./],
    ["a cluster that the config lacks", "status --spec f --cluster c", FLEET, /no cluster c\. Its clusters are: a, b/],
    ["a destroy that nobody can confirm", "destroy --spec f", good, /Add --yes\. \[ConfirmationRequired\]$/],
    [
      "a destroy of an unknown pool",
      "destroy x --yes --spec f",
      good,
      /no pool x. Its pools are: w\. \[UnresolvedReference\]$/,
    ],
    ["a stack with no pulumi", "status --stack dev", "", /needs pulumi on PATH.*\[LocalEnvironmentError\]$/],
  ]) {
    it(`exits 3 on ${what}`, async () => {
      writeFileSync(join(cwd, "f"), text);
      const lines = [];
      const terminal = { printError: (line) => lines.push(line), prompt: async () => undefined };
      const context = { cwd, env: { PATH: cwd }, terminal, signal: new AbortController().signal };
      assert.equal(await runCommand(args.split(" "), context), 3, lines.join("\n"));
      assert.match(lines.join("\n"), pattern);
    });
  }

  describe("a stack's claim", () => {
    const urn = `urn:pulumi:dev::infra::node-rollout:index:NodePool$${ROLLOUT_TYPE}::w`;
    const __origin = { urn, stack: "acme/infra/dev", declaredIn: "config" };
    const inputs = {
      name: "w",
      access: { cluster: "prod" },
      pool: { image: "a" },
      clusterId: "c",
      targetImageId: "i",
      __origin,
    };
    const claim = (resources, image = "a") =>
      stackOwnership(
        "acme/infra/dev",
        { resourceName: "w", deployed: deployedPoolsOf(resources)[0] },
        { cluster: "prod" },
        { name: "w", image },
      );

    it("is its live resource's, with the pins that still hold", () => {
      const resources = [
        { type: "other" },
        { type: ROLLOUT_TYPE, id: "old", inputs, delete: true },
        { type: ROLLOUT_TYPE, id: "id", inputs },
      ];
      assert.deepEqual(claim(resources), { owner: ownerOf("id", inputs), clusterId: "c", imageId: "i" });
      assert.equal(claim(resources, "b").imageId, undefined);
    });

    it("has the last applied spec in its outputs, unless a secret in it is still encrypted", () => {
      const secret = (fields) => ({
        "4dabf18193072939515e22adb298388d": "1b47061264138c4ac30d75fd1eb44270",
        ...fields,
      });
      const poolWith = (userData) => ({ image: "a", flavor: "f", size: 1, nova: { networks: ["n"], userData } });
      const previous = (pool) =>
        deployedPoolsOf([{ type: ROLLOUT_TYPE, id: "id", inputs, outputs: { pool } }])[0].applied;
      const revealed = poolWith(secret({ plaintext: '"#!/bin/sh"' }));
      assert.equal(previous(revealed).nova.userData, "#!/bin/sh");
      assert.equal(previous(secret({ plaintext: JSON.stringify(revealed) })).nova.userData, "#!/bin/sh");
      assert.equal(previous(poolWith(secret({ ciphertext: "v1:x" }))), undefined);
    });

    it("is one that the first pulumi up inherits", () => {
      const { owner } = claim([]);
      assert.deepEqual(owner, ownerOf(owner.id, inputs));
    });
  });
});
