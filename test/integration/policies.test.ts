import assert from "node:assert/strict";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { delimiter, join } from "node:path";
import { json } from "node:stream/consumers";
import { CHECKOUT } from "../sandbox/pulumi/environment.ts";
import { Stack } from "../sandbox/pulumi/stack.ts";

const STAND_IN_PLUGIN = join(CHECKOUT, "test/e2e/guard-program/bin");

describe("the policy pack under pulumi", () => {
  const created = [];
  const cloud = createServer(async (request, response) =>
    response.end(String(created.push((await json(request)).name))),
  );
  let stack;

  function run(command, PROGRAM, config = {}) {
    const file = join(stack.folder, "policy.json");
    writeFileSync(file, JSON.stringify(config));
    const PATH = [STAND_IN_PLUGIN, stack.variables.PATH].join(delimiter);
    const env = { PROGRAM, PATH, STAND_IN_URL: `http://127.0.0.1:${cloud.address().port}` };
    return stack.run([...command, "--policy-pack", join(CHECKOUT, "policies"), "--policy-pack-config", file], { env });
  }

  before(async () => {
    await once(cloud.listen(0, "127.0.0.1"), "listening");
    stack = await Stack.create({ programDir: join(import.meta.dirname, "policies-program"), name: "teardown" });
  });
  after(async () => {
    cloud.close();
    await stack?.dispose();
  });

  it("passes a safe program with no warning, though much of it is unknown", async () => {
    const { code, output } = await run(["preview"], "safe");
    assert.equal(code, 0, output);
    assert.match(output, /node-rollout@v/);
    assert.doesNotMatch(output, /\[(mandatory|advisory)\]/);
  });

  it("refuses each way around the drain", async () => {
    const { code, output } = await run(["preview"], "unsafe");
    assert.notEqual(code, 0, output);
    for (const pattern of [
      /\[mandatory\]\s+drain-before-delete/,
      /Pool forced has onDelete: force/,
      /Pool forced has rollout.onDrainTimeout: force/,
      /Pool forced has rollout.drainRules\[1\].action: skip/,
      /NodeGroup bare has no DrainGuard/,
      /Instance tagged is a Kubernetes node/,
      /Cluster fighting has ignoreChanges/,
    ]) {
      assert.match(output, pattern);
    }
    assert.doesNotMatch(output, /(Pool sound|Cluster quiet|Instance guarded|NodeGroup guarded) (has|is) /);
  });

  it("only advises on that program in a stack that is exempt, as each rule is configured", async () => {
    const { code, output } = await run(["preview"], "unsafe", {
      "drain-before-delete": { exemptStacks: ["teardown"] },
      "allowed-images": { images: ["0f6e1c52-*"] },
      "rollout-limits": { maxUnavailable: 2 },
      "required-hooks": { pools: { "for*": ["preDrain"] } },
    });
    assert.equal(code, 0, output);
    for (const pattern of [
      /Pool forced has rollout.evictOwnerless: true/,
      /Pool forced has image: debian, a name/,
      /Pool forced has image: debian.*not on the list/,
      /rollout.maxUnavailable: 3, above the limit of 2/,
      /Pool forced has no preDrain hook/,
      /Cluster fighting has protect: false/,
      /PodDisruptionBudget none has maxUnavailable: 0/,
      /PodDisruptionBudget all has minAvailable: 2 of the 2 replicas of Deployment web/,
    ]) {
      assert.match(output, pattern);
    }
  });

  it("stops the change itself under --skip-preview", async () => {
    const { code, output } = await run(["up", "--yes", "--skip-preview"], "late");
    assert.notEqual(code, 0, output);
    assert.match(output, /Instance late is a Kubernetes node \("kubeadm" is in its userData\)/);
    assert.deepEqual(created, ["first"]);
  });
});
