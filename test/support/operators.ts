/** Rollouts with the product's default settings, beside the stand-in operators. */
import assert from "node:assert/strict";
import { parsePool } from "../../src/config/schema/pool.ts";
import { planPools } from "../../src/service/index.ts";
import { KUBEVIRT_NODE_LABEL } from "../sandbox/operators/index.ts";
import { untruths } from "../sandbox/referee/reports.ts";
import { judge, pool as policyInput } from "../unit/policies/judge.ts";
import { adoptedPool, describeDraining, sandbox } from "./draining.ts";

/** Takes back the limits that the draining suites set. Only the soak stays short. */
const DEFAULTS = { bootTimeout: undefined, readyTimeout: undefined, drainTimeout: undefined };

const running = [];

export function describeOperators(title, body) {
  describeDraining(title, () => {
    afterEach(() => Promise.all(running.splice(0).map((operator) => operator.stop())));
    body();
  });
}

/** A remedy must not send the user to a setting that the policy pack reports. */
export function assertRemedyIsAllowed(message) {
  const settings = {
    skip: { drainRules: [{ action: "skip" }] },
    "action: evict": { drainRules: [{ action: "evict" }] },
    force: { onDrainTimeout: "force" },
    "rollout.discardLocalData to": { discardLocalData: ["*"] },
    evictOwnerless: { evictOwnerless: true },
  };
  const named = Object.entries(settings).filter(([words]) => message.includes(words));
  const config = policyInput({ rollout: Object.assign({}, ...named.map(([, rollout]) => rollout)) });
  for (const rule of ["drain-before-delete", "keep-promises"]) assert.equal(judge(rule, config), "", message);
}

/** `build` gets the old nodes' names, and returns the stand-ins by name. They are healthy when this resolves. */
export async function poolWith(build, { size = 3, ...scenario } = {}) {
  const pool = await adoptedPool({ size, ...scenario });
  const operators = build(pool.blue);
  running.push(...Object.values(operators));
  await Promise.all(running.map((operator) => operator.start()));
  await sandbox.referee.start();

  const roll = (rollout = {}) => pool.roll({ ...DEFAULTS, ...rollout });

  function plan(rollout = {}) {
    const config = {
      image: "new",
      flavor: "m1.large",
      size,
      adopt: "default-worker",
      rollout: { soak: "0s", ...rollout },
    };
    const specs = [parsePool("workers", config)];
    return planPools({ access: { cluster: "prod" }, specs, env: sandbox.env, cwd: sandbox.dir });
  }

  function assertNoHarm() {
    assert.deepEqual(
      running.flatMap(({ harm }) => harm),
      [],
    );
  }

  /** Plans and rolls. `meanwhile` gets the run. Resolves with the referee's record, once all have found no fault. */
  async function assertRolls({ meanwhile = async () => {}, rollout = {}, limits = {} } = {}) {
    const planned = await plan(rollout);
    const run = roll(rollout);
    await meanwhile(run);
    await run.ends("done");
    assertNoHarm();
    assert.doesNotMatch(run.warnings.join("\n"), /dry run .* stopped/);
    const record = await pool.assertReplaced({ keptKeys: ["node-rollout/pool", KUBEVIRT_NODE_LABEL], ...limits });
    assert.deepEqual(untruths(record, { plan: planned, outcome: run.reported }, []), []);
    await Promise.all(running.map((operator) => operator.settle()));
    return record;
  }

  return { ...pool, ...operators, roll, plan, assertRolls, assertNoHarm };
}
