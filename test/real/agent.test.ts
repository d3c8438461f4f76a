import assert from "node:assert/strict";
import { execFile, execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { parseAllDocuments, stringify } from "yaml";
import { writeAgentImage } from "../../scripts/image/agent-image.ts";
import { isServing } from "../sandbox/cluster/kinds.ts";
import { CHECKOUT } from "../sandbox/pulumi/environment.ts";
import { until } from "../sandbox/until.ts";
import { assertWhole } from "../support/e2e.ts";
import { BOUNDS, PATIENCE_MS, useRealRig } from "./rig.ts";
import { INGRESS_NODE } from "./stack/cluster.ts";

const NAMESPACE = "node-rollout";

describe("the agent as a real pod", () => {
  const rig = useRealRig();
  const agents = () => rig.site.api.list("Pod", { namespace: NAMESPACE });
  const untilBothServe = () =>
    until("two agents to be Ready", async () => (await agents()).filter(isServing).length === 2, PATIENCE_MS);
  const kubectl = (...args) => execFileSync("kubectl", ["--kubeconfig", rig.cluster.kubeconfig, ...args]).toString();
  /** Ends when the pod does. */
  const followLog = ({ metadata: { name } }) =>
    promisify(execFile)("kubectl", ["--kubeconfig", rig.cluster.kubeconfig, "logs", "-f", "-n", NAMESPACE, name]);

  afterEach(async function () {
    if (this.currentTest.state !== "failed") return;
    for (const { metadata, status } of await agents()) {
      console.log(
        status.phase === "Running" ? kubectl("logs", "-n", NAMESPACE, metadata.name) : JSON.stringify(status),
      );
    }
  });

  /** Applies the printed manifests as they are, in a namespace that enforces the strictest Pod Security level. */
  async function install() {
    const { cloud, registry } = rig.cluster;
    const { OS_CLOUD, OS_CLIENT_CONFIG_FILE: clouds } = cloud.env;
    // The hook shows that the image has a shell, and that the agent may run programs on its read-only root.
    const workers = { nova: { join: "kubeadm" }, hooks: { nodeReady: [{ shell: 'test -n "$NODE_ROLLOUT_NODE"' }] } };
    const spec = join(rig.stack.folder, "agent.yaml");
    writeFileSync(spec, stringify({ cluster: "prod", cloud: OS_CLOUD, mailbox: INGRESS_NODE, pools: { workers } }));
    const flags = ["--manifests", "--image", await registry.pushAgent(), "--clouds", clouds];
    const printed = execFileSync("node-rollout", ["agent", "--spec", spec, ...flags], { encoding: "utf8" });
    const [namespace, ...rest] = parseAllDocuments(printed).map((document) => document.toJS());
    namespace.metadata.labels["pod-security.kubernetes.io/enforce"] = "restricted";
    for (const manifest of [namespace, ...rest]) await rig.site.api.apply(manifest);
    await untilBothServe();
  }

  it("has an image that does not name the folder in which it was built", async () => {
    const layout = mkdtempSync(join(tmpdir(), "image-"));
    await writeAgentImage(layout);
    const layersWith = (text) => spawnSync("grep", ["-rlF", text, layout], { encoding: "utf8" }).stdout;
    assert.notEqual(layersWith("node-rollout"), "");
    assert.equal(layersWith(join(CHECKOUT, ".tools")), "");
    rmSync(layout, { recursive: true });
  });

  it("drains its own node under its own Role, for a Pulumi that has no kubeconfig", async () => {
    await rig.beginWithShop();
    await install();
    const old = (await agents()).map(({ metadata }) => `${NAMESPACE}/${metadata.name}`);
    const oldLogs = Promise.all((await agents()).map(followLog));
    const image = await rig.newImage();
    const pools = rig.pools(image, { agent: {} });
    const env = { KUBECONFIG: join(rig.stack.folder, "there-is-none") };

    const { record } = await rig.withNoFailedRequest(() => rig.up(pools, { env, limits: BOUNDS }));
    const evicted = record.evictions.map(({ pod }) => pod).filter((pod) => pod.startsWith(`${NAMESPACE}/`));
    assert.deepEqual(evicted.sort(), old.sort());
    assertWhole(record);
    await until("the agent to free the lock", async () => !(await rig.lease()));
    await rig.assertSettled(image);
    const oldLog = (await oldLogs).map(({ stdout }) => stdout).join("");
    assert.match(oldLog, /evict|drain/i);
    assert.doesNotMatch(oldLog, /forbidden/i);
    for (const { metadata, status } of await agents()) {
      assert.equal(status.containerStatuses[0].restartCount, 0);
      assert.doesNotMatch(kubectl("logs", "-n", NAMESPACE, metadata.name), /forbidden/i);
    }
  });
});
