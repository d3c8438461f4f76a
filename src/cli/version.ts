import { createRequire } from "node:module";

export const { version } = createRequire(import.meta.url)("pulumi-node-rollout/package.json") as { version: string };
