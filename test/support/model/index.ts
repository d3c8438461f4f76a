export { asControlPlane, flavorNamed, goalOf, NEW_IMAGE, OLD_IMAGE, recorder } from "./goals.ts";
export { InvariantChecker } from "./invariant-checker.ts";
export { largeMix, randomMix, randomRollout, standardMix } from "./workload-mixes.ts";
export { planAhead } from "./plans.ts";
export { type ScenarioPool, type Scenario, scenario, type ScenarioSpec, NO_REMOVE_BY_NAME } from "./scenario.ts";
export { daemonSet, deployment, job, operatorManaged, ownerless, statefulSet } from "./workloads.ts";
export { adopted, launch, roll } from "./roll.ts";
