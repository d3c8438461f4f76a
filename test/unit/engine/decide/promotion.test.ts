import assert from "node:assert/strict";
import { adopted, launch, NEW_IMAGE, OLD_IMAGE, roll } from "../../../support/model/index.ts";
import { assertKind, assertRefused, journalOf, logCalls, newServers, quick, rollCleanly, shop } from "../support.ts";

const WAITING = { kind: "waiting", waitingFor: "staging", until: 0 };
const REFUSED = { kind: "refused", fieldErrors: [{ path: "promoteFrom[0]", message: "rolled back." }] };

describe("a goal whose image is not promoted, on the model", () => {
  let sim;
  const goal = (promotion, config = {}) => ({ ...sim.goal("workers", quick({}, config)), promotion });
  beforeEach(async () => (sim = await adopted({ pools: { workers: 3 }, workloads: shop() })));

  async function killOnceServersBoot() {
    for (let killAt = 1; newServers(sim) === 0; killAt++)
      await sim.clock.run(launch(sim, [goal()], { killAt }).outcomes.catch(() => []));
  }

  it("is held with nothing changed, whatever whenHeld says, until it is promoted", async () => {
    const calls = logCalls(sim);
    assertKind(await roll(sim, goal(WAITING)), "held", /waits for staging\./);
    assert.deepEqual(
      calls.filter(({ kind }) => !/^(lock|journal)\./.test(kind)),
      [],
    );
    assert.equal(journalOf(sim).held.reason, "AwaitingPromotion");
    await rollCleanly(sim, goal({ kind: "passed" }));
    assert.deepEqual([sim.images(), journalOf(sim).held], [{ [NEW_IMAGE]: 3 }, undefined]);
  });

  it("is refused after a rollback upstream", () => assertRefused(sim, goal(REFUSED), /promoteFrom\[0\]: rolled back/));

  it("may still change anything but the image", async () => {
    assertKind(await roll(sim, goal(REFUSED, { image: OLD_IMAGE, size: 4 })), "done");
    assert.deepEqual(sim.images(), { [OLD_IMAGE]: 4 });
  });

  it("goes back to the pool's earlier image at once", async () => {
    await rollCleanly(sim, goal());
    assertKind(await roll(sim, goal(WAITING, { image: OLD_IMAGE })), "done");
    assert.deepEqual(sim.images(), { [OLD_IMAGE]: 3 });
  });

  it("finishes a rollout that has begun", async () => {
    await killOnceServersBoot();
    assertKind(await roll(sim, goal(WAITING)), "done");
  });

  it("is refused while a killed rollout to another image has left the pool half way", async () => {
    await killOnceServersBoot();
    await assertRefused(sim, goal(WAITING, { image: "third" }), /was cut short/);
  });
});
