import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { ACCESS_KEYS } from "../../../src/config/keys.ts";
import { parsePool, POOL_KEYS } from "../../../src/config/schema/pool.ts";

const read = (path) => readFileSync(new URL(`../../../${path}`, import.meta.url), "utf8");

const { rollout, hooks } = parsePool("workers", {
  ...{ image: "ubuntu", flavor: "m1.large", size: 1 },
  rollout: { maxDraining: 1, maxRunTime: "1h", drainRules: [{ namespace: "a", action: "wait" }] },
  hooks: { nodeInService: [{ http: { url: "http://127.0.0.1/" }, waitForPods: {} }] },
});
const [hook] = hooks.nodeInService;
const sections = [rollout, rollout.drainRules[0], hooks, hook, hook.http];
const keys = [...ACCESS_KEYS, ...POOL_KEYS, ...sections.flatMap((section) => Object.keys(section))];

const OTHER_ARGS = [
  "rollout-agent/args",
  "common-args",
  "node-pool/hook-args",
  "node-pool/control-plane-and-in-place-args",
  "node-pool/nova-args",
].map((part) => `components/${part}.ts`);

describe("every key of the schema", () => {
  for (const [path, spell] of [
    ["docs/reference/configuration.md", (key) => new RegExp(`\`${key}\``)],
    ["components/node-pool/args.ts", (key) => new RegExp(`readonly ${key}\\??:`)],
  ]) {
    it(`is in ${path}`, () => {
      const text = [path, ...(path.endsWith(".ts") ? OTHER_ARGS : [])].map(read).join("\n");
      assert.deepEqual(
        keys.filter((key) => !spell(key).test(text)),
        [],
      );
    });
  }
});
