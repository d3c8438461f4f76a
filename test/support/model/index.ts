export { asControlPlane, flavorNamed, goalOf, NEW_IMAGE, OLD_IMAGE, recorder } from "./goals.ts";
export { Judge } from "./invariant-checker.ts";
export { largeMix, randomMix, randomRollout, standardMix } from "./workload-mixes.ts";
export { planAhead } from "./plans.ts";
export { type PoolPlan, type Scenario, scenario, type ScenarioPlan, WHOLE_ONLY } from "./scenario.ts";
export { daemonSet, deployment, job, operated, ownerless, statefulSet } from "./workloads.ts";
export { adopted, launch, roll } from "./roll.ts";
