import type { Fault } from "./fault.ts";
import { NETWORK_FAULTS } from "./network.ts";
import { RUNNER_FAULTS } from "./runner.ts";
import { SERVER_FAULTS } from "./servers.ts";

export const FAULTS: readonly Fault[] = [...RUNNER_FAULTS, ...NETWORK_FAULTS, ...SERVER_FAULTS];
