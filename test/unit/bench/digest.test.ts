import assert from "node:assert/strict";
import { stripVTControlCharacters } from "node:util";
import { digest } from "../../sandbox/pulumi/digest.ts";

const row = " ~  pulumi-nodejs:dynamic/rollout:Rollout workers";
const OUTPUT = `Updating (sandbox):
@ updating....

    pulumi:pulumi:Stack node-rollout-sandbox running
${row} updating (0s) [diff: ~pool]
${row} updating (1s) [diff: ~pool]; booting: 0/3; waiting: a server
${row} updating (4s) [diff: ~pool]; booting: 0/3; waiting: a DaemonSet
    node-rollout:index:NodePool workers  warning: Rolling back.
${row} updating (13s) [diff: ~pool]; error: 1 error occurred:
${row} **updating failed** [diff: ~pool]; error: 1 error occurred:
    pulumi:pulumi:Stack node-rollout-sandbox **failed** 1 error
error: a line of no known shape
Diagnostics:
    error: update failed
`;

describe("the demo's digest of Pulumi's output", () => {
  for (const size of [1, 7, OUTPUT.length]) {
    it(`keeps what is new, in chunks of ${size}`, () => {
      const lines = [];
      const take = digest(
        (line) => lines.push(stripVTControlCharacters(line)),
        () => lines.length * 1000,
      );
      for (let at = 0; at < OUTPUT.length; at += size) take(OUTPUT.slice(at, at + size));
      assert.deepEqual(lines, [
        "Updating (sandbox):",
        "    1s  booting: 0/3",
        "          waiting: a server",
        "    3s    waiting: a DaemonSet",
        "    4s  warning: Rolling back.",
        "error: a line of no known shape",
        "",
        "Diagnostics:",
        "    error: update failed",
      ]);
    });
  }
});
