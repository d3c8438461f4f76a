import assert from "node:assert/strict";
import { formatError } from "../../../src/cli/errors.ts";
import { ConfigError, RolloutError } from "../../../src/lib/errors.ts";

describe("the command's errors", () => {
  for (const [what, error, expected] of [
    ["closes with the reason code", new RolloutError("LockHeld", "It is locked."), "It is locked. [LockHeld]"],
    [
      "names the command to run again",
      new RolloutError("BlockedByPDB", "Relax the budget.", { next: "rerun" }),
      'Relax the budget. Then run "node-rollout replace a" again. [BlockedByPDB]',
    ],
    [
      "starts a new line for the next step after several lines",
      new RolloutError("HookFailed", "The hook printed:\nno", { next: "rerun" }),
      'The hook printed:\nno\nThen run "node-rollout replace a" again. [HookFailed]',
    ],
    [
      "sends a refresh to Pulumi",
      new RolloutError("ClusterNotFound", "It is gone.", { next: "refresh" }),
      'It is gone. Then run "pulumi refresh" to bring the state up to date. [ClusterNotFound]',
    ],
    [
      "leaves a quoted command in a message as it is",
      new RolloutError("HookFailed", 'The hook "pulumi up" failed.'),
      'The hook "pulumi up" failed. [HookFailed]',
    ],
    [
      "gives each field error its own code, and a plain one none",
      new ConfigError([
        { path: "size", message: "is missing." },
        { path: "cluster", reason: "CloudOperationPending", next: "rerun", message: "is busy." },
      ]),
      'pools.w.size: is missing.\ncluster: is busy. Then run "node-rollout replace a" again. [CloudOperationPending]',
    ],
  ]) {
    it(what, () => assert.equal(formatError(error, "replace a", { pool: "w", prefix: "" }), expected));
  }

  it("shows a bug with its stack trace", () => {
    assert.match(formatError(new TypeError("oops"), "plan"), /^Unexpected error.*oops\n\s+at .* \[InternalError\]$/s);
  });
});
