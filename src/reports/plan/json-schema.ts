/** `node src/reports/plan/json-schema.ts > docs/reference/plan.schema.json` brings the published schema up to date. */
import { z } from "zod";
import { planSchema } from "../../engine/forecast/plan.ts";

/** The schema is generated as "input", so that it allows the fields that a later release adds. */
export const jsonSchema = z.toJSONSchema(planSchema, { io: "input" });

if (import.meta.main) console.log(JSON.stringify(jsonSchema, undefined, 2));
