import assert from "node:assert/strict";
import { RolloutError } from "../../../src/lib/errors.ts";
import { JOURNAL_VERSION, parseJournal, parseJournals, serializeJournal } from "../../../src/engine/journal.ts";

const settled = {
  group: "workers-0123abcd",
  hash: "0123abcd",
  image: "ubuntu",
  imageId: "0f6e1c52-aaaa-4bbb-8ccc-0123456789ab",
  flavor: { id: "4", name: "m1.large", vcpus: 4, ramMiB: 8192 },
  magnumLabels: { kube_tag: "v1.34.3", auto_healing: null },
  size: 3,
  nodeLabels: { tier: "general" },
  taints: [{ key: "gpu", effect: "NoSchedule" }],
};

/** Format 1 as it is stored, in the middle of a pool's removal. Every later release must read it. */
const STORED = {
  version: 1,
  pool: "workers",
  owner: { id: "7d1f", name: "workers", scope: "node-rollout/prod" },
  inherited: { role: "worker", labels: {}, nodeLabels: {}, taints: [] },
  generations: [{ group: settled.group, hash: settled.hash }],
  settled,
  operation: {
    id: "9c2e",
    startedAt: 1_700_000_000_000,
    startSize: 3,
    established: ["s1", "s2", "s3"],
    holes: 0,
    degraded: { "Deployment shop/web": 1 },
    surplus: [],
    managed: { labels: ["tier"], taints: settled.taints },
    stage: "moving",
    changesServers: true,
    retries: 0,
    removals: [{ serverId: "s1", group: settled.group, nodeName: "node-1", sizeAfter: 2 }],
    removed: 0,
  },
};
const text = JSON.stringify(STORED);

const refusal = (message) => (error) =>
  error instanceof RolloutError && !error.transient && message.test(error.message);

describe("parseJournal", () => {
  it("reads format 1, and writes back all that it read", () => {
    const journal = parseJournal("workers", text);
    assert.deepEqual(journal, { ...journal, ...STORED, operation: { ...journal.operation, ...STORED.operation } });
    assert.deepEqual(parseJournal("workers", serializeJournal(journal)), journal);
  });

  it("asks for an upgrade on a newer format, whatever else it holds", () => {
    const version = JOURNAL_VERSION + 1;
    const advice = new RegExp(`pool workers has format ${version}.*Upgrade pulumi-node-rollout`);
    for (const newer of [{ ...STORED, version }, { version }]) {
      assert.throws(() => parseJournal("workers", JSON.stringify(newer)), refusal(advice));
    }
  });

  const edited = (fields) => JSON.stringify({ ...STORED, ...fields });
  const damaged = {
    "no text": "",
    "text that is cut short": text.slice(0, -20),
    "JSON that is no object": "null",
    "no version": edited({ version: undefined }),
    "a version that never was": edited({ version: 0 }),
    "no owner": edited({ owner: undefined }),
    "a size that is text": edited({ settled: { ...settled, size: "3" } }),
    "an unknown stage": edited({ operation: { ...STORED.operation, stage: "done" } }),
  };
  for (const [what, stored] of Object.entries(damaged)) {
    it(`names the ConfigMap to restore on ${what}`, () => {
      const advice = /pool workers is damaged. Restore ConfigMap kube-system\/node-rollout-workers/;
      assert.throws(() => parseJournal("workers", stored), refusal(advice));
    });
  }

  it("names the damaged one among several", () => {
    const texts = new Map(Object.entries({ workers: text, gpu: "{" }));
    assert.throws(() => parseJournals(texts), refusal(/pool gpu is damaged/));
  });
});
