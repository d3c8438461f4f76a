import assert from "node:assert/strict";
import { createHookRunner } from "../../../src/hooks/index.ts";
import { RolloutError } from "../../../src/lib/errors.ts";
import { useFakes } from "../clients/kubernetes/fake-server.ts";
import { CONTEXT, hook } from "./fixtures.ts";

describe("the reason code of a failed hook", () => {
  const { serve } = useFakes();

  async function reasonOf(written, services = {}) {
    const runner = createHookRunner({ env: {}, cwd: ".", signal: new AbortController().signal, services });
    return (await runner.run(hook({ retries: 0, ...written }), CONTEXT)).reason;
  }

  it("is HookFailed for a command", async () => {
    assert.equal(await reasonOf({ run: ["/bin/sh", "-c", "exit 3"] }), "HookFailed");
  });

  it("is MetricCheckFailed for a query that misses its bound", async () => {
    const reply = { status: "success", data: { resultType: "scalar", result: [0, "2"] } };
    const { url } = await serve((_, response) => response.end(JSON.stringify(reply)));
    assert.equal(await reasonOf({ prometheus: { url, query: "errors", max: 1 } }), "MetricCheckFailed");
  });

  it("is the code of the error that caused the failure", async () => {
    const jobs = () => Promise.reject(new RolloutError("KubernetesForbidden", "It may not create Jobs."));
    assert.equal(await reasonOf({ job: { image: "tools" } }, { jobs }), "KubernetesForbidden");
  });
});
