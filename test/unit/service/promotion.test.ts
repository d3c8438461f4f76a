import assert from "node:assert/strict";
import { POOL_LABEL } from "../../../src/engine/model/node-state.ts";
import { VirtualClock } from "../../../src/engine/simulation/virtual-clock.ts";
import { sleep } from "../../../src/lib/clock.ts";
import { RolloutError, transientError } from "../../../src/lib/errors.ts";
import { PromotedPools } from "../../../src/service/promotion/promoted-pools.ts";
import { node } from "../../support/objects.ts";
import { journal, request, World } from "./world.ts";

const HOUR = 3_600_000;
const STAGING_OWNER = { id: "staging", name: "staging", scope: "test" };
const [OLD, NEW] = ["image-1", "image-2"].map((id) => ({ ...journal("workers", id), owner: STAGING_OWNER }));
const FROM_STAGING = [{ cluster: "staging", context: "staging", after: "1h" }];

describe("a pool with promoteFrom", () => {
  let clock, staging, own, applied, aborts, waits, pools, rolloutMs;
  const ended = (outcome) => {
    const time = new Date(clock.now()).toISOString();
    return [{ id: "1", outcome, from: OLD.settled, to: NEW.settled, startedAt: time, endedAt: time }];
  };
  const arrive = () => (staging.journals = [{ ...NEW, history: ended("completed") }]);
  const rollBack = () => (staging.journals = [{ ...OLD, history: ended("rolledBack") }]);
  const observer = { progress: ({ waitingFor }) => waits.push(...waitingFor), notice: () => undefined };
  const start = (config = {}, signal?) =>
    pools.applyPool(request({ promoteFrom: FROM_STAGING, ...config }), observer, signal);
  const apply = (...args) => clock.run(start(...args), 48 * HOUR);

  /** Answers as the engine does. */
  async function applyPool({ promotion = { kind: "passed" } }) {
    applied.push(promotion.kind);
    if (promotion.kind === "refused" && !own.journal.operation) return promotion;
    if (promotion.kind === "waiting")
      return { kind: "held", reason: "AwaitingPromotion", message: promotion.waitingFor };
    await sleep(clock, rolloutMs);
    return { kind: aborts.length > 0 ? "rolledBack" : "done" };
  }

  beforeEach(() => {
    [clock, staging, applied, aborts, waits, rolloutMs] = [new VirtualClock(), new World(), [], [], [], 0];
    staging.journals = [OLD];
    const members = [{ node: node("own", { labels: { [POOL_LABEL]: "workers" } }) }];
    own = { journal: journal(), image: NEW.settled, fieldErrors: [], nodes: ["own"], members };
    const inner = { inspectPool: async () => own, applyPool };
    pools = new PromotedPools(staging.adapters(clock), inner, async (_, by) => aborts.push(by));
  });
  afterEach(() => assert.equal(staging.openConnections, 0));

  it("waits outside the engine until the other pool has run the image for long enough", async () => {
    const startedAt = clock.now();
    clock.after(2 * HOUR, arrive);
    assert.equal((await apply()).kind, "done");
    assert.deepEqual([applied, clock.now() - startedAt, waits.length], [["waiting", "passed"], 3 * HOUR, 2]);
  });

  it("returns at once with whenHeld: return", async () => {
    assert.equal((await apply({ rollout: { whenHeld: "return" } })).kind, "held");
  });

  it("ends its wait at a rollback there", async () => {
    clock.after(HOUR, rollBack);
    assert.equal((await apply()).fieldErrors[0].reason, "RolledBackUpstream");
  });

  it("ends its wait at maxRunTime, and at an interruption", async () => {
    await assert.rejects(apply({ rollout: { maxRunTime: "10m" } }), /maxRunTime of 10m/);
    const stopping = new AbortController();
    clock.after(HOUR, () => stopping.abort());
    await assert.rejects(apply({}, stopping.signal), { reason: "Interrupted" });
  });

  it("does not wait for a pool that its own process has left unfinished", async () => {
    const upstream = { ...request(), owner: STAGING_OWNER, promotion: { kind: "refused" } };
    clock.after(HOUR, () => pools.applyPool(upstream, observer));
    assert.equal((await apply()).kind, "held");
  });

  it("is aborted if the other pool rolls the image back during its rollout", async () => {
    arrive();
    await clock.advance(HOUR);
    rolloutMs = HOUR;
    clock.after(1000, () => (own.journal = { ...own.journal, operation: { target: NEW.settled } }));
    clock.after(HOUR / 2, rollBack);
    assert.equal((await apply()).kind, "rolledBack");
  });

  it("is aborted before it goes on, if that happened between its runs", async () => {
    own.journal = { ...own.journal, operation: { target: NEW.settled } };
    rollBack();
    assert.deepEqual([(await apply()).kind, aborts.length], ["rolledBack", 1]);
  });

  it("aborts no rollout to another image", async () => {
    own.journal = { ...own.journal, operation: { target: journal("workers", "image-3").settled } };
    rolloutMs = HOUR;
    rollBack();
    await apply();
    assert.deepEqual(aborts, []);
  });

  it("does not wait after an earlier cluster has failed", async () => {
    const given = request({ promoteFrom: FROM_STAGING }, { followsFailure: true });
    assert.equal((await clock.run(pools.applyPool(given, observer), HOUR)).kind, "held");
  });

  it("waits for a pool that does not exist, if it is new itself", async () => {
    [own.journal, staging.journals] = [undefined, []];
    assert.match((await apply({ rollout: { whenHeld: "return" } })).message, /staging to exist/);
  });

  it("sends its agent nothing before the promotion", async () => {
    const outcome = await apply({ agent: {}, rollout: { whenHeld: "return" } });
    assert.deepEqual([outcome.kind, outcome.nodes, applied], ["held", ["own"], []]);
  });

  it("is held while the other cluster is out of reach, and asks it nothing if the image stays", async () => {
    staging.kubernetesError = transientError("KubernetesUnreachable", "No answer.");
    assert.match((await apply({ rollout: { whenHeld: "return" } })).message, /to be within reach\. No answer/);
    own.image = own.journal.settled;
    assert.equal((await apply()).kind, "done");
  });

  for (const [what, prepare, pattern] of [
    [
      "missing rights",
      () => (staging.kubernetesError = new RolloutError("KubernetesForbidden", "No.")),
      /cannot be read\. No/,
    ],
    [
      "a pool that does not exist",
      () => (staging.journals = [journal("batch")]),
      /has no pool workers\. Its pools are: batch/,
    ],
    ["a context that leads to itself", () => (staging.nodes = [own.members[0].node]), /leads to this pool itself/],
  ]) {
    it(`is refused for ${what}`, async () => {
      prepare();
      const [{ path, message }] = (await apply()).fieldErrors;
      assert.deepEqual([path, pattern.test(message)], ["promoteFrom[0]", true], message);
    });
  }
});
