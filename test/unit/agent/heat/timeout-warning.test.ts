import assert from "node:assert/strict";
import { timeoutWarningFor } from "../../../../src/agent/heat/timeout-warning.ts";

describe("the warning of a stack's timeout", () => {
  const operation = { root: { id: "1", name: "edge" }, deadline: 600_000, pauses: [{}] };
  const wait = { reason: "NodeUpdating", subject: "a", text: "node a to restart" };
  const warningOf = (waits, warnBefore = 900_000) => timeoutWarningFor(operation, waits, { now: 0, warnBefore });

  it("names the first wait, once the timeout is near", () => {
    assert.match(warningOf([wait]).text, /^Stack edge times out in 10m.*Waiting for node a to restart\./);
    assert.deepEqual([warningOf([wait], 60_000), warningOf([])], [undefined, undefined]);
  });

  const cases = [
    ["is not repeated for other words", { text: "node a to restart, for 3 minutes now" }, true],
    ["is repeated for another reason", { reason: "NodeNotReady" }, false],
    ["is repeated for another node", { subject: "b" }, false],
  ];
  for (const [behaviour, change, isSame] of cases) {
    it(behaviour, () => assert.equal(warningOf([wait]).key === warningOf([{ ...wait, ...change }]).key, isSame));
  }
});
