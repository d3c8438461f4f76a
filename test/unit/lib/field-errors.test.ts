import assert from "node:assert/strict";
import { ConfigError, RolloutError } from "../../../src/lib/errors.ts";
import { allOrFieldErrors } from "../../../src/lib/field-errors.ts";

describe("allOrFieldErrors", () => {
  it("keeps the reason code and next step of a failure beside a field error", async () => {
    const badImage = { path: "image", message: "is not known." };
    const outage = new RolloutError("CloudUnreachable", "The cloud did not answer.", { next: "rerun" });
    await assert.rejects(allOrFieldErrors([Promise.reject(new ConfigError([badImage])), Promise.reject(outage)]), {
      fieldErrors: [badImage, { path: "", reason: "CloudUnreachable", message: outage.message, next: "rerun" }],
    });
  });
});
