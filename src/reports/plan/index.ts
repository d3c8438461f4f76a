import type { ClusterPlan } from "../../engine/forecast/plan.ts";
import type { FleetPlan } from "../../engine/forecast/fleet-plan.ts";
import { fleetMarkdown, fleetText } from "./fleet.ts";
import { planMarkdown } from "./markdown.ts";
import { planText } from "./text.ts";

export type PlanFormat = "text" | "markdown" | "json";

/** JSON.stringify does not escape these characters, and a terminal would act on them. */
const UNSAFE_IN_JSON = /[\u007f-\u009f\p{Bidi_Control}]/gu;

const planJson = (plan: ClusterPlan | FleetPlan): string =>
  `${JSON.stringify(plan, undefined, 2).replace(UNSAFE_IN_JSON, (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`)}\n`;

/** The result ends in a newline. */
export const renderPlan = (plan: ClusterPlan, format: PlanFormat): string =>
  ({ text: planText, markdown: planMarkdown, json: planJson })[format](plan);

export const renderFleetPlan = (fleet: FleetPlan, format: PlanFormat): string =>
  ({ text: fleetText, markdown: fleetMarkdown, json: planJson })[format](fleet);
