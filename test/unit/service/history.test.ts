import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { parse } from "yaml";
import { renderRollback } from "../../../src/cli/view/rollback.ts";
import { describeRollout } from "../../../src/cli/view/history.ts";
import { withEdits } from "../../../src/config/config-edits.ts";
import { parsePool } from "../../../src/config/schema/pool.ts";
import { buildTemplate } from "../../../src/drivers/index.ts";
import { novaLabels } from "../../../src/drivers/nova/stored-settings.ts";
import { renderRollout } from "../../../src/reports/timeline/page.ts";
import { TimelineRecorder } from "../../../src/reports/timeline/recorder.ts";
import { keyOf, newestThatFit, packTimeline, timelinesOf } from "../../../src/reports/timeline/stored.ts";
import { pastRolloutsOf } from "../../../src/service/history/history.ts";
import { reportArchive } from "../../../src/service/history/report-archive.ts";
import { rollbackConfigOf } from "../../../src/service/history/rollback.ts";
import { runnerNameOf } from "../../../src/service/runs/runner-name.ts";
import { adopted, goalOf, NEW_IMAGE, OLD_IMAGE, roll } from "../../support/model/index.ts";
import { record, SHOP } from "../reports/support.ts";

const cluster = () => adopted({ ...SHOP, images: { "image-bad": { node: "neverReady" } } });
const backFrom = ({ journal }, spec?, isEncrypted = () => false) => rollbackConfigOf(journal, { spec, isEncrypted });
const editsOf = ({ edits }) => Object.fromEntries(edits.map(({ path, value }) => [path.join("."), value]));

describe("the config of the generation before", () => {
  it("brings that generation back, at the present size", async () => {
    const sim = await cluster();
    const first = sim.goal("workers", { nodeLabels: { tier: "a" }, magnumLabels: { kube_tag: "v1" } });
    await roll(sim, first);
    const config = { image: "image-third", flavor: "m1.xlarge", size: 4, revision: "2", magnumLabels: { x: "1" } };
    const second = sim.goal("workers", config);
    const back = backFrom(await roll(sim, second), second.spec);
    assert.deepEqual(editsOf(back), {
      image: NEW_IMAGE,
      flavor: "m1.large",
      revision: undefined,
      "magnumLabels.x": undefined,
      "magnumLabels.kube_tag": "v1",
      "nodeLabels.tier": "a",
    });
    const { template } = sim.goal("workers", withEdits(config, back.edits));
    assert.deepEqual([template.hash, template.size, back.omissions], [first.template.hash, 4, []]);
    const printed = renderRollback("workers", back, { isSpec: true });
    assert.equal(parse(printed).pools.workers.image, NEW_IMAGE);
    assert.match(printed, /# It had no magnumLabels.x and no revision/);
  });

  it("is the running one while the config asks for one that failed or is under way", async () => {
    const sim = await cluster();
    const [good, bad] = [sim.goal("workers"), sim.goal("workers", { image: "image-bad" })];
    await roll(sim, good);
    const failed = await roll(sim, bad);
    assert.deepEqual(editsOf(backFrom(failed, bad.spec)), { image: NEW_IMAGE });
    assert.deepEqual(editsOf(backFrom(failed, good.spec)), { image: OLD_IMAGE });
    const held = sim.goal("workers", { image: "image-third", rollout: { approval: true, whenHeld: "return" } });
    const back = backFrom(await roll(sim, held), held.spec);
    assert.deepEqual(editsOf(back), { image: NEW_IMAGE });
    assert.match(back.explanation, /under way.*node-rollout abort workers/);
  });

  it("says so if there is none, whatever resizes there were", async () => {
    const sim = await cluster();
    const resized = await roll(sim, sim.goal("workers", { image: OLD_IMAGE, size: 4 }));
    assert.throws(() => backFrom(resized), /no earlier generation on record, as it has had only one/);
  });

  it("neither prints nor writes a label that is encrypted or looks secret, and nor does the history", async () => {
    const sim = await cluster();
    const magnumLabels = { grafana_admin_passwd: "hunter22", licence: "hunter23", keystone_auth_enabled: "true" };
    await roll(sim, sim.goal("workers", { magnumLabels }));
    const goal = sim.goal("workers", { magnumLabels: { licence: "other" } });
    const outcome = await roll(sim, goal);
    const back = backFrom(outcome, goal.spec, (path) => path[1] === "licence");
    assert.deepEqual(editsOf(back), { "magnumLabels.keystone_auth_enabled": "true" });
    assert.match(back.omissions.join(), /licence is left out.*grafana_admin_passwd is left out/);
    assert.doesNotMatch(
      renderRollback("workers", back, false) + JSON.stringify(pastRolloutsOf([outcome.journal])),
      /hunter/,
    );
  });

  it("restores a Nova pool's settings, and names the user data only if that has changed", () => {
    const flavor = { id: "1", name: "m1.large", vcpus: 1, ramMiB: 1 };
    const specOf = (nova) =>
      parsePool("w", { image: "a", flavor: "m1.large", size: 1, nova: { networks: ["n"], ...nova } });
    const old = specOf({ userData: "one", keyPair: "old-pair" });
    const backTo = (spec) => {
      const [from, to] = [old, spec].map((each) => buildTemplate(each, "a", flavor));
      const history = [{ outcome: "completed", endedAt: "", from, to }];
      const inherited = { labels: novaLabels({ cluster: "prod", project: "p" }) };
      return backFrom({ journal: { pool: "w", inherited, settled: to, history } }, spec);
    };
    const sameSecret = backTo(specOf({ userData: "one", keyPair: "new-pair" }));
    assert.deepEqual([editsOf(sameSecret), sameSecret.omissions], [{ "nova.keyPair": "old-pair" }, []]);
    assert.match(backTo(specOf({ userData: "two" })).omissions.join(), /no copy, such as nova.userData/);
  });
});

describe("the list of past rollouts", () => {
  it("has the newest first, with its change and its cause", async () => {
    const sim = await cluster();
    await roll(sim, sim.goal("workers"));
    const { journal } = await roll(sim, sim.goal("workers", { image: "image-bad" }));
    const [bad, good, adoption] = pastRolloutsOf([journal]).map((rollout) => describeRollout(rollout).join("\n"));
    assert.match(bad, /rolled back: image image-new → image-bad.*Cause: .*not Ready/s);
    assert.match(good, /completed: image image-old → image-new.*in 1 run. Nodes added: 3, removed: 3. Pods moved: 10/s);
    assert.match(adoption, /created or adopted with image image-old and size 3/);
  });

  it("names a CI job and who started it, or else the user", () => {
    assert.equal(
      runnerNameOf({ CI_JOB_URL: "https://ci.test/7", GITLAB_USER_LOGIN: "ana" }),
      "ana in https://ci.test/7",
    );
    assert.match(runnerNameOf({}), /^\S+@\S+$/);
  });
});

describe("the reports that the cluster keeps", () => {
  function archived(overrides = {}) {
    const pools = new Map();
    const store = {
      read: async (pool) => pools.get(pool) ?? {},
      write: async (pool, reports) => void pools.set(pool, reports),
      remove: async (pool) => void pools.delete(pool),
      ...overrides,
    };
    const eventRecorders = (clock) => [
      new TimelineRecorder({ cluster: "model", clock, publish: async () => undefined, archive: reportArchive(store) }),
    ];
    return { pools, eventRecorders };
  }

  it("cover each run of a rollout, follow a rename, and go with the pool", async () => {
    const [sim, { pools, eventRecorders }] = [await cluster(), archived()];
    const run = async (goal) => (await record(sim, [goal], { eventRecorders })).outcomes[0];
    await run(sim.goal("workers", { rollout: { approval: true, whenHeld: "return" } }));
    const { id } = (await run(sim.goal("workers"))).journal.history.at(-1);
    const timelines = timelinesOf(pools.get("workers"), id);
    assert.deepEqual(
      timelines.map(({ outcome }) => outcome),
      ["held", "done"],
    );
    assert.match(renderRollout("<b>", [], timelines), /<h1>&#60;b&#62;.*Run 1.*held.*Run 2.*completed/s);

    await run(goalOf("batch", { size: 1 }));
    await run(goalOf("jobs", { size: 1, renamedFrom: "batch" }));
    assert.deepEqual([...pools.keys()], ["workers", "jobs"]);
    await run(goalOf("jobs", { size: 1 }, { kind: "delete" }));
    assert.deepEqual([...pools.keys()], ["workers"]);
  });

  it("are saved while a run goes on, in case it is killed", async () => {
    const saved = [];
    const { eventRecorders } = archived({ write: async (_pool, reports) => void saved.push(reports) });
    const sim = await cluster();
    const { outcomes } = await record(sim, [sim.goal("workers", { rollout: { soak: "5m" } })], { eventRecorders });
    assert.match(timelinesOf(saved[0], outcomes[0].journal.history.at(-1).id)[0].message, /cut short/);
  });

  it("never fail a rollout", async () => {
    const sim = await cluster();
    const { eventRecorders } = archived({ write: () => Promise.reject(new Error("forbidden")) });
    const { outcomes, notices } = await record(sim, [sim.goal("workers")], { eventRecorders });
    assert.equal(outcomes[0].kind, "done");
    assert.match(notices.join(), /reports of pool workers was not updated: forbidden/);
  });

  it("fit in a ConfigMap with 5,000 nodes, keep the totals, and skip what is damaged", async () => {
    const sim = await cluster();
    const { timeline } = await record(sim, [sim.goal("workers")]);
    const lanes = Array.from({ length: 10_000 }, (_, index) => ({
      ...timeline.lanes[index % 6],
      name: randomUUID(),
      podMoveTimes: Array.from({ length: 40 }, () => Math.random() * 1e7),
    }));
    const packed = packTimeline({ ...timeline, lanes });
    const keys = Array.from({ length: 50 }, (_, startedAt) => keyOf({ startedAt }));
    const kept = newestThatFit(Object.fromEntries(keys.map((key) => [key, packed])));
    assert.ok(JSON.stringify(kept).length < 600_000 && keys.at(-1) in kept && !(keys[0] in kept));
    const [{ totals, incomplete }, ...others] = timelinesOf({ a: packed, b: packed.slice(9) }, timeline.rolloutId);
    assert.deepEqual([totals.added, incomplete, others], [lanes.filter(({ isNew }) => isNew).length, true, []]);
  });
});
