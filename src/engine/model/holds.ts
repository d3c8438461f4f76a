import type { Reason } from "../../lib/reasons.ts";
import { asSentence } from "../../lib/text.ts";

const HOLD_REASONS: readonly Reason[] = ["Paused", "AwaitingApproval", "OutsideMaintenanceWindow", "AwaitingPromotion"];

/** A hold is a wait that the operator has asked for. Nothing needs watching while it lasts. */
export const isHoldReason = (reason: Reason): boolean => HOLD_REASONS.includes(reason);

export const describeHold = (pool: string, waitingFor: string): string =>
  `Pool ${pool} is held, and waits for ${asSentence(waitingFor)}`;
