import { hooksSchema } from "../../../src/config/schema/hooks-section.ts";

export const hook = (written: object) => hooksSchema.parse({ preDrain: [written] }).preDrain[0];

export const CONTEXT = {
  event: "preDrain",
  cluster: "prod",
  pool: "workers",
  idempotencyKey: "key-1",
  rollingBack: false,
  node: "node-1",
} as const;
