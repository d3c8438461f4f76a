import assert from "node:assert/strict";
import { novaPlugin } from "../../../../src/drivers/nova/index.ts";
import { recordedSettingsOf } from "../../../../src/drivers/nova/recorded-settings.ts";
import { referenceSpellings } from "../../../../src/drivers/nova/reference-spellings.ts";
import { findRespelling } from "../../../../src/service/connection/respelling.ts";
import { configChanges } from "../../../../src/service/plan/config-changes.ts";
import { specOf, templateFor } from "./support.ts";

const RESOURCES = [
  ...["private", "storage", "nodes", "spread", "ssd"].map((name) => ({ id: `${name}-id`, name })),
  ...["twin-1", "twin-2"].map((id) => ({ id, name: "twin" })),
];
const find = async (text) => RESOURCES.filter(({ id, name }) => text === id || text === name);
const CLIENTS = {
  neutron: { networks: find, securityGroups: find },
  nova: { serverGroups: async () => RESOURCES },
  cinder: { volumeTypes: async () => RESOURCES },
};

async function keepsServers(before, after, { isRecorded, clients = CLIENTS }) {
  const settled = { ...templateFor(specOf(before)), ...(!isRecorded && { nova: undefined }) };
  const session = {
    referenceSpellings: async (spec, earlier) =>
      (await referenceSpellings(clients, spec.nova, recordedSettingsOf(earlier))).map((nova) => ({ ...spec, nova })),
  };
  const spec = specOf(after);
  const { equivalentHash } = await findRespelling(
    novaPlugin,
    session,
    { spec, template: templateFor(spec) },
    { settled },
  );
  return equivalentHash === settled.hash;
}

const everything = (suffix) => ({
  networks: [`private${suffix}`, "storage"],
  securityGroups: ["nodes"],
  ports: { [`private${suffix}`]: { securityGroups: [`nodes${suffix}`] } },
  serverGroup: `spread${suffix}`,
  bootVolume: { size: 20, type: `ssd${suffix}` },
});

for (const isRecorded of [true, false]) {
  describe(`a Nova pool whose journal has ${isRecorded ? "its" : "no"} settings`, () => {
    for (const [what, before, after, keeps] of [
      ["ids in place of names", everything(""), everything("-id"), true],
      ["names in place of ids", everything("-id"), everything(""), true],
      ["user data in NFD", { userData: "caf\u00e9" }, { userData: "cafe\u0301" }, true],
      ["metadata in NFC", { metadata: { a: "cafe\u0301" } }, { metadata: { a: "caf\u00e9" } }, true],
      ["the id of another network", { networks: ["private"] }, { networks: ["storage-id"] }, false],
      ["an id in place of a name that two networks share", { networks: ["twin"] }, { networks: ["twin-1"] }, false],
      ["an id together with other user data", { userData: "a" }, { networks: ["private-id"], userData: "b" }, false],
    ]) {
      it(`${keeps ? "keeps" : "replaces"} its servers for ${what}`, async () => {
        assert.equal(await keepsServers(before, after, { isRecorded }), keeps);
      });
    }

    it("does not take a failed lookup for a change", async () => {
      const clients = { neutron: { networks: () => Promise.reject(new Error("Neutron is down")) } };
      await assert.rejects(keepsServers({}, { networks: ["private-id"] }, { isRecorded, clients }), /Neutron is down/);
    });
  });
}

describe("the changes of a Nova pool whose journal has no settings", () => {
  const before = { ...templateFor(specOf()), nova: undefined };
  const keysTo = (after) =>
    configChanges(novaPlugin, { before, after, respelled: after, changedSecrets: [], ignoredKeys: [] }).map(
      ({ key }) => key,
    );

  it("name nova as a whole, and only if it has changed", () => {
    assert.deepEqual(keysTo(templateFor(specOf({ keyPair: "ops" }))), ["nova"]);
    assert.deepEqual(keysTo(templateFor(specOf(), "next")), ["image"]);
  });
});
