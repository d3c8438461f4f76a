import { declareConfiguredPools } from "./components/index.ts";

/** By pool name: `generation`, `imageId`, `nodes` and `lastRollout`. The keys are in docs/reference/configuration.md. */
export const pools = declareConfiguredPools();
