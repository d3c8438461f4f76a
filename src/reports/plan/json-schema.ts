/** `npm run generate` publishes this schema as docs/reference/plan.schema.json. */
import { z } from "zod";
import { planSchema } from "../../engine/forecast/plan.ts";

/** The schema is generated as "input", so that it allows the fields that a later release adds. */
export const jsonSchema = z.toJSONSchema(planSchema, { io: "input" });
