import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import * as fc from "fast-check";
import { compactJournal, fitReport } from "../../../src/clients/mailbox/truncate.ts";
import { encodedItemCount, encodeSlot, decodeSlot } from "../../../src/clients/mailbox/encoding.ts";
import { REQUEST_KEYS, requestSettings } from "../../../src/config/agent-settings.ts";
import { digestOfSettings } from "../../../src/clients/mailbox/settings-digest.ts";
import { chooseMailboxServer } from "../../../src/agent/controller/mailbox-server.ts";
import { parseJournal } from "../../../src/engine/journal.ts";
import { parsePool, POOL_KEYS } from "../../../src/config/schema/pool.ts";
import { journal } from "../service/world.ts";

const texts = fc.array(fc.string({ unit: "grapheme", size: "large" }), { maxLength: 12 });

describe("the agent's channel", () => {
  it("carries any value in items that Nova takes", async () => {
    await fc.assert(
      fc.property(texts, (value) => {
        const items = encodeSlot("slot", value);
        assert.ok(Object.values(items).every((item) => /^[\w:-]{1,255}$/.test(item)));
        assert.deepEqual(decodeSlot("slot", items), value);
      }),
    );
  });

  it("reads a mix of two writes as one of them, or not at all", async () => {
    await fc.assert(
      fc.property(texts, texts, fc.func(fc.boolean()), (older, newer, arrives) => {
        const arrived = Object.entries(encodeSlot("slot", newer)).filter(([key]) => arrives(key));
        const read = decodeSlot("slot", { ...encodeSlot("slot", older), ...Object.fromEntries(arrived) });
        assert.ok([undefined, older, newer].some((value) => JSON.stringify(value) === JSON.stringify(read)));
      }),
    );
  });

  it("reads what the first release wrote", () => {
    assert.deepEqual(decodeSlot("slot", { "slot:0": "001:9b116411d76e:q1ZKyy_KTSxRsjKsBQA" }), { format: 1 });
  });

  it("sends no hook, user data, secret or key", () => {
    const nova = { networks: ["private"], userData: "join", secrets: { token: "t" } };
    const settings = { image: "a", nova, hooks: {}, controlPlane: { etcd: { key: "k" } }, agent: {} };
    assert.deepEqual(requestSettings(settings), { image: "a", nova: { networks: ["private"] } });
    const behind = POOL_KEYS.filter((key) => !REQUEST_KEYS.includes(key));
    assert.deepEqual(behind.sort(), ["agent", "clusterApi", "controlPlane", "hooks", "promoteFrom"]);
  });

  it("has the schema refuse those beside agent", () => {
    const nova = { networks: ["private"], userData: "{{ secrets.token }}", secrets: { token: "t" } };
    const own = { nova, hooks: { preDrain: [{ run: ["x"] }] }, controlPlane: { etcd: { ca: "ca.pem" } } };
    assert.throws(
      () => parsePool("workers", { image: "a", flavor: "b", size: 3, agent: {}, ...own }),
      ({ fieldErrors }) =>
        fieldErrors.map(({ path }) => path).join() === "hooks,nova.userData,nova.secrets,controlPlane.etcd",
    );
  });

  it("takes settings in any order for the same", () => {
    assert.equal(digestOfSettings({ a: { b: 1, c: 2 }, d: 3 }), digestOfSettings({ d: 3, a: { c: 2, b: 1 } }));
  });

  it("leaves the cluster's own Magnum labels out of a journal", () => {
    const whole = journal();
    const text = compactJournal({ ...whole, inherited: { ...whole.inherited, labels: { grafana_admin_passwd: "x" } } });
    assert.deepEqual(parseJournal("workers", text).inherited.labels, {});
  });

  it("cuts a report to its share, and keeps the outcome", () => {
    const noise = (count) => Array.from({ length: count }, () => randomUUID());
    const job = { id: "1", notices: [], result: { kind: "stopped", message: `Blocked. ${noise(500)}` } };
    const reportOf = (nodes) => fitReport({ format: 1, seq: 1, job, view: { nodes, drift: [] } }, 18);
    const numbered = Array.from({ length: 1000 }, (_, at) => `prod-workers-1a2b3c4d-node-${at}`);
    assert.deepEqual(reportOf(numbered).view.nodes, numbered);
    const cut = reportOf(noise(1000));
    assert.ok(encodedItemCount(cut) <= 18);
    assert.match(cut.job.result.message, /^Blocked\./);
    assert.match(cut.job.notices[0].text, /too many to report/);
  });

  describe("its server", () => {
    const plane = { "node-role.kubernetes.io/control-plane": "" };
    const labels = {
      worker: { "node-rollout/pool": "workers" },
      rolled: { ...plane, "node-rollout/pool": "plane" },
      master: plane,
    };
    const nodes = Object.entries(labels).map(([serverId, own]) => ({ serverId, labels: own }));
    const candidates = [...Object.keys(labels), "bastion", "twin", "twin"].map((id) => ({ server: { id, name: id } }));

    it("is a master that no pool replaces, or the one that is named", () => {
      assert.deepEqual(
        [undefined, "bastion"].map((name) => chooseMailboxServer(name, candidates, nodes).server.id),
        ["master", "bastion"],
      );
    });

    for (const [name, expected] of [
      ["worker", /belongs to pool workers/],
      ["twin", /2 servers are named/],
      ["none", /has no server "none"/],
      [undefined, /mailbox: is missing/],
    ]) {
      it(`cannot be ${name ?? "guessed with no master"}`, () => {
        assert.throws(() => chooseMailboxServer(name, candidates, nodes.slice(0, 2)), expected);
      });
    }
  });
});
