import assert from "node:assert/strict";
import { formatPoolError } from "../../../components/provider/errors.ts";
import { ConfigError, RolloutError } from "../../../src/lib/errors.ts";

describe("the provider's errors", () => {
  const linesOf = (error) => formatPoolError(error, { name: "w", __origin: { declaredIn: "code" } });

  it("word the next step for Pulumi, and close with the reason code", () => {
    assert.deepEqual(linesOf(new RolloutError("BlockedByPDB", "Relax the budget.", { next: "rerun" })), [
      'Relax the budget. Then run "pulumi up" again. [BlockedByPDB]',
    ]);
  });

  it("give each field error its own code, and a plain one none", () => {
    const error = new ConfigError([
      { path: "size", message: "is missing." },
      { path: "cluster", reason: "ClusterNotFound", next: "refresh", message: "is gone." },
    ]);
    assert.deepEqual(linesOf(error), [
      'NodePool "w", argument size: is missing.',
      'NodePool "w", argument cluster: is gone. Then run "pulumi refresh" to bring the state up to date. [ClusterNotFound]',
    ]);
  });
});
