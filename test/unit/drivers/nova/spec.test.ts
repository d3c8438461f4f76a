import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { parse } from "yaml";
import { adoptedServersOf, novaPoolScopeOf, novaLabels } from "../../../../src/drivers/nova/stored-settings.ts";
import { novaTemplateHash } from "../../../../src/drivers/nova/template.ts";
import { parsePool } from "../../../../src/config/schema/pool.ts";
import { fillSecrets } from "../../../../src/drivers/nova/user-data.ts";
import { isFieldError } from "../../clients/openstack/support.ts";
import { SCOPE, JOINING, templateFor, specOf, TOKEN } from "./support.ts";

const ID = "0f6e1c52-0000-4000-8000-000000000001";
const FULL = {
  networks: ["private", "storage"],
  securityGroups: ["nodes", "ssh"],
  keyPair: "ops",
  serverGroup: "apart",
  zones: ["a", "b"],
  userData: "#cloud-config\nruncmd:\n  - join {{ secrets.token }}\n",
  secrets: { token: TOKEN },
  bootVolume: { size: 40, type: "ssd" },
  metadata: { team: "shop", tier: "1" },
  configDrive: true,
};
const hashWith = (change) => templateFor(specOf({ ...FULL, ...change })).hash;

describe("a Nova pool's generation", () => {
  it("has the digest and the hash that existing pools are named after", () => {
    assert.deepEqual(
      [novaTemplateHash(specOf().nova), novaTemplateHash(specOf(FULL).nova), hashWith({})],
      ["b1c4a88de4ea6e03", "c2cdcfb2728fd453", "af7e493c"],
    );
  });

  const same = {
    "a rotated secret": { secrets: { token: "other" } },
    "Windows line ends and a BOM": { userData: `\uFEFF${FULL.userData.replaceAll("\n", "\r\n")}` },
    "a missing last line end": { userData: FULL.userData.trimEnd() },
    "the order of lists": { networks: ["storage", "private"], securityGroups: ["ssh", "nodes"], zones: ["b", "a"] },
    "a repeated item": { zones: ["a", "b", "a"] },
    "the order and spelling of values": { metadata: { tier: 1, team: "shop" }, configDrive: "True" },
    "ports that have no settings": { ports: { private: {}, storage: { allowedAddressPairs: [] } } },
    "what is adopted": { adopt: { servers: [ID] }, hybrid: true },
  };
  for (const [what, change] of Object.entries(same)) {
    it(`is the same with ${what}`, () => assert.equal(hashWith(change), hashWith({})));
  }

  it("is another for each setting that is baked into a server", () => {
    const changes = [
      ...[{}, { networks: ["private"] }, { securityGroups: [] }, { keyPair: "me" }, { serverGroup: undefined }],
      ...[{ zones: ["a"] }, { userData: `${FULL.userData}x` }, { bootVolume: { size: 41, type: "ssd" } }],
      ...[{ bootVolume: { size: 40 } }, { metadata: {} }, { configDrive: false }],
      ...[
        { portSecurity: false },
        { securityGroups: [] },
        { vnicType: "direct" },
        { allowedAddressPairs: [{ ipAddress: "10.0.0.9" }] },
      ].map((port) => ({ ports: { private: port } })),
    ];
    assert.equal(new Set(changes.map(hashWith)).size, changes.length);
  });

  it("leaves user data out of its template", () => {
    assert.doesNotMatch(JSON.stringify(templateFor(specOf(FULL))), /join|abcdef\./);
  });

  it("keeps its scope and what it adopted in a group's settings", () => {
    const adopted = { group: "blue", serverIds: ["a", "b"], ports: ["p"], volumes: [] };
    const settings = { labels: novaLabels(SCOPE, adopted) };
    assert.deepEqual([novaPoolScopeOf(settings), adoptedServersOf(settings)], [SCOPE, adopted]);
    assert.deepEqual(
      [novaPoolScopeOf({ labels: {} }), adoptedServersOf({ labels: novaLabels(SCOPE) })],
      [undefined, undefined],
    );
  });
});

describe("the nova settings", () => {
  const refused = [
    [{ networks: [] }, "networks", /names no network/],
    [{ userData: JOINING.userData }, "userData", /uses the secret "token", which nova.secrets lacks/],
    [{ ...JOINING, userData: "join {{ secret.token }}" }, "userData", /never uses the secret "token"/],
    [{ userData: "{{ secrets.constructor }}" }, "userData", /lacks/],
    [{ ...JOINING, secrets: { token: "x".repeat(50_000) } }, "userData", /has 50005 bytes/],
    [{ ...JOINING, secrets: { token: "" } }, "secrets.token", /not empty/],
    [{ ...JOINING, secrets: { token: { value: TOKEN } } }, "secrets.token", /^(?!.*abcdef).*must be text/s],
    [{ userData: { runcmd: [TOKEN] } }, "userData", /^(?!.*abcdef).*must be text/s],
    [{ bootVolume: { size: 0 } }, "bootVolume.size", /cannot be 0/],
    [{ metadata: { "node-rollout:pool": "x" } }, "metadata.node-rollout:pool", /marks the pool's servers/],
    [{ metadata: { "a/b": "x" } }, "metadata.a/b", /may have only/],
    [{ adopt: {} }, "adopt", /exactly one/],
    [{ adopt: { servers: ["worker-1"] } }, "adopt.servers[0]", /is not an id/],
    [{ adopt: { nodeSelector: {} } }, "adopt.nodeSelector", /matches every node/],
  ];
  for (const [nova, path, message] of refused) {
    it(`refuse ${path} with ${message.source}`, () =>
      assert.throws(() => specOf(nova), isFieldError(`nova.${path}`, message)));
  }

  it("fill in each secret as it is, and leave other templates alone", () => {
    const secrets = { a: "$& {{ secrets.b }}", b: "two" };
    const text = "{{secrets.a}} {{ secrets.b }} {{ v1.local_hostname }}";
    assert.equal(fillSecrets(text, secrets), "$& {{ secrets.b }} two {{ v1.local_hostname }}");
  });

  it("are right in examples/nova", () => {
    const { config } = parse(readFileSync(new URL("../../../../examples/nova/stack.yaml", import.meta.url), "utf8"));
    const pools = Object.entries(config["node-rollout:pools"]).map(([name, pool]) => parsePool(name, pool));
    assert.deepEqual(
      pools.map(({ nova }) => nova.join ?? Object.keys(nova.secrets)),
      ["kubeadm", ["token"]],
    );
  });
});
