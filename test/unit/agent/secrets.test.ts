import assert from "node:assert/strict";
import { decryptRequest, encryptRequest, newKeyPair } from "../../../src/clients/mailbox/encryption.ts";
import { decodeSlot } from "../../../src/clients/mailbox/encoding.ts";
import { requestSlot } from "../../../src/clients/mailbox/messages.ts";
import { until } from "../../sandbox/until.ts";
import { journalText, sampleOf } from "../../samples/samples.ts";
import { leaks } from "../../support/canaries.ts";
import { Bench, settingsOf } from "./bench.ts";

const CANARIES = { label: "c4n4ry-label", output: "c4n4ry-output" };
const magnumLabels = { grafana_admin_passwd: CANARIES.label };
const settings = settingsOf("new", { magnumLabels });

describe("what the mailbox server can read", () => {
  let bench;
  beforeEach(() => void (bench = new Bench()));
  afterEach(() => bench.close());

  async function messages() {
    const { items } = await bench.mailbox.read();
    const slots = Object.keys(items).flatMap((key) => (key.endsWith(":0") ? key.slice(0, -2) : []));
    return Object.fromEntries(slots.map((slot) => [slot, JSON.stringify(decodeSlot(slot, items))]));
  }

  it("has no Magnum label and no hook's output, though the agent gets the labels", async () => {
    const stored = JSON.parse(journalText(sampleOf("0.1.0", "magnum"), "workers"));
    const template = { ...stored.settled, magnumLabels };
    const operation = { ...stored.operation, target: template, rollback: { from: template } };
    await bench.start();
    const outcome = bench.ask("new", { settings, followers: [{ name: "batch", magnumLabels }] });
    const run = await bench.begin(1);
    assert.equal(run.request.spec.magnumLabels.grafana_admin_passwd, CANARIES.label);
    assert.deepEqual(run.request.dependents, [{ name: "batch", magnumLabels }]);
    run.observer.notice("warning", `The hook failed. Its last output:\n  ${CANARIES.output}`);
    run.end("stopped", { message: "The hook failed.", journal: { ...stored, settled: template, operation } });
    await outcome;

    const seen = await messages();
    assert.match(seen["workers:report"], /Its last output: … \(the agent's log has the rest\).*imageId/);
    assert.match(seen["workers:ask"], /"encrypted"/);
    assert.deepEqual(leaks(CANARIES, seen), []);
  });

  it("is posted again for a replica that takes over before the request is read", async () => {
    await bench.start();
    await bench.stop();
    const outcome = bench.ask("new", { settings });
    await until("the request", async () => (await bench.mailbox.read()).get(requestSlot("workers")));
    bench.keys = newKeyPair();
    await bench.start();
    (await bench.begin(1)).end("done");
    assert.equal((await outcome).kind, "done");
    assert.equal(bench.runs.length, 1);
  });

  it("decrypts only with the agent's key, and only under the request's own id", () => {
    const [keys, ask] = [newKeyPair(), { id: "one", settings, followers: [] }];
    const posted = encryptRequest(ask, keys.publicKey);
    assert.deepEqual(decryptRequest(posted, keys), ask);
    assert.equal(decryptRequest(posted, newKeyPair()), undefined);
    assert.equal(decryptRequest({ ...posted, id: "two" }, keys), undefined);
  });
});
