/** `node reports/plan/schema.ts > docs/plan.schema.json` brings the published schema up to date. */
import { z } from "zod";
import { planSchema } from "../../rollout/forecast/plan.ts";

/** As "input", so that it allows the fields that a later release adds. */
export const jsonSchema = z.toJSONSchema(planSchema, { io: "input" });

if (import.meta.main) console.log(JSON.stringify(jsonSchema, undefined, 2));
