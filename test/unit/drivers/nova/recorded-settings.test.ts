import assert from "node:assert/strict";
import { compactJournal } from "../../../../src/clients/mailbox/truncate.ts";
import { novaPlugin } from "../../../../src/drivers/nova/index.ts";
import { lastAppliedSpec } from "../../../../src/service/replace/replace-servers.ts";
import { JOINING, journalFor, specOf, templateFor } from "./support.ts";

describe("what a Nova pool's template records", () => {
  const spec = specOf({ ...JOINING, keyPair: "ops", bootVolume: { size: 40 }, metadata: { join: "hunter2" } });
  const stored = JSON.parse(JSON.stringify(templateFor(spec)));

  it("is each setting that is no secret, with undefined for one that is not set", () => {
    const config = novaPlugin.configOf(stored);
    assert.partialDeepStrictEqual(config, {
      "nova.networks": ["private"],
      "nova.keyPair": "ops",
      "nova.bootVolume": { size: 40 },
      "nova.serverGroup": undefined,
    });
    assert.doesNotMatch(JSON.stringify([stored, config]), /userData|secrets|hunter2|abcdef\./);
  });

  it("gives no settings if an earlier release wrote it, or if they are not those of its hash", () => {
    for (const change of [{ nova: undefined }, { hash: "12345678" }])
      assert.deepEqual(Object.keys(novaPlugin.configOf({ ...stored, ...change })), ["flavor", "magnumLabels"]);
  });

  it("leaves the user data to a replacement of one server", () => {
    assert.deepEqual(lastAppliedSpec(spec, journalFor(spec)).nova, spec.nova);
  });

  it("stays out of the agent's mailbox", () => assert.doesNotMatch(compactJournal(journalFor(spec)), /keyPair/));
});
