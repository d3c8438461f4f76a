import type { Clock, Witness } from "../rollout/ports.ts";
import type { Surroundings } from "./request.ts";

export const fileWitnesses: (surroundings: Surroundings, clock: Clock) => Witness[] = () => [];
