import assert from "node:assert/strict";
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";

const ROOT = join(import.meta.dirname, "../..");
const filesAt = (pattern) => globSync(pattern, { cwd: ROOT }).map((file) => join(ROOT, file));

/** Each public method of a client, as the suite would call it, such as "nova.servers(". The sandbox's Heat is real. */
async function clientCalls() {
  const files = filesAt("src/clients/openstack/*.ts").filter(
    (file) => !/heat[^/]*$/.test(file) && readFileSync(file, "utf8").includes("http/service-client.ts"),
  );
  const exported = (await Promise.all(files.map((file) => import(file)))).flatMap(Object.values);
  return exported.flatMap((client) => {
    const methods = Object.getOwnPropertyNames(client?.prototype ?? {}).filter((name) => name !== "constructor");
    return methods.map((method) => `${client.name.replace(/^./, (first) => first.toLowerCase())}.${method}(`);
  });
}

describe("the conformance suite", () => {
  it("calls every method of the clients of the simulated services", async () => {
    const suite = filesAt("test/conformance/*.ts").map((file) => readFileSync(file, "utf8"));
    const calls = await clientCalls();
    assert.ok(calls.includes("nova.servers("));
    const missing = calls.filter((call) => !suite.some((source) => source.includes(call)));
    assert.deepEqual(missing, [], `Add cases to test/conformance that call ${missing.join("), ")}).`);
  });
});
