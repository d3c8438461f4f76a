import { RolloutError } from "../../rollout/errors.ts";
import type { HeatRequest } from "./request.ts";

export type { HeatRequest, HeatState } from "./request.ts";

export const watchHeat = (request: HeatRequest): Promise<void> =>
  Promise.reject(new RolloutError(`This build cannot watch Heat for ${request.access.cluster}.`));
