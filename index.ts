import { declareConfiguredPools } from "./components/index.ts";

/** By pool name: `generation`, `imageId`, `nodes`, `lastRollout` and `held`. The keys are in docs/reference/configuration.md. */
export const pools = declareConfiguredPools();
