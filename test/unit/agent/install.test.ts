import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import * as pulumi from "@pulumi/pulumi";
import { parse, parseAllDocuments } from "yaml";
import { parseSpec } from "../../../src/config/spec-file.ts";
import { runCommand } from "../../../src/cli/program.ts";
import { RolloutAgent } from "../../../components/index.ts";
import { parseInstallation } from "../../../src/agent/install/installation.ts";
import { agentManifests } from "../../../src/agent/install/manifests.ts";
import { parseAgentSpec } from "../../../src/agent/spec.ts";
import { readStackConfig } from "../../../src/config/stack-config.ts";
import { inClusterKubeconfig } from "../../../src/clients/kubernetes/kubeconfig/in-cluster.ts";

const ROOT = join(import.meta.dirname, "../../..");
const CLOUDS = "clouds:\n  prod: { auth: { password: hunter2 } }\n";
const SPEC = {
  cluster: "prod",
  cloud: "prod",
  pools: { workers: { hooks: { preDrain: [{ job: { image: "a", namespace: "ops" } }] } } },
};
const ARGS = { image: "agent:1", clouds: CLOUDS, spec: SPEC };

describe("installing the agent", () => {
  let folder;
  before(() => {
    folder = mkdtempSync(join(tmpdir(), "agent-"));
    writeFileSync(join(folder, "agent.json"), JSON.stringify(SPEC));
    writeFileSync(join(folder, "clouds.yaml"), CLOUDS);
  });
  after(() => rmSync(folder, { recursive: true }));

  async function command(...args) {
    let output = "";
    const write = (text) => (output += text);
    const context = {
      env: {},
      cwd: folder,
      signal: new AbortController().signal,
      terminal: { write, printError: write },
    };
    return { code: await runCommand(["agent", "--spec", "agent.json", ...args], context), output };
  }

  async function printed() {
    const { output } = await command("--manifests", "--image", "agent:1", "--clouds", "clouds.yaml");
    return parseAllDocuments(output).map((document) => document.toJS());
  }

  it("makes the same objects through RolloutAgent as the command prints, with the credentials secret", async () => {
    const made = [];
    const names = [];
    const retained = new Set();
    const newResource = ({ type, name, inputs, custom }) => {
      if (custom) made.push(inputs);
      if (custom) names.push(`${type} ${name}`);
      return { id: name, state: {} };
    };
    await pulumi.runtime.setMocks({ newResource, call: ({ inputs }) => inputs }, "project", "prod", false);
    const transformations = [({ opts }) => void retained.add(opts.retainOnDelete)];
    const parent = new pulumi.ComponentResource("test:index:Observer", "observer", {}, { transformations });
    retained.clear();
    const args = { ...ARGS, image: pulumi.output("agent:1") };
    const agent = new RolloutAgent("agent", args, { parent, retainOnDelete: true });
    await new Promise((resolve) => agent.metricsUrl.apply(resolve));
    assert.deepEqual([...retained], [true], "Every object takes retainOnDelete from the component.");
    const secret = made.find(({ kind }) => kind === "Secret");
    assert.ok(pulumi.runtime.isRpcSecret(secret.stringData));
    assert.doesNotMatch(JSON.stringify(made.filter((item) => item !== secret)), /hunter2/);
    secret.stringData = pulumi.runtime.unwrapRpcSecret(secret.stringData);
    const byId = (list) => Object.fromEntries(list.map((item) => [`${item.kind} ${item.metadata.namespace}`, item]));
    assert.deepEqual(byId(made), byId(await printed()));
    // Types and names make up the URNs, so a change here would replace an installed agent's objects.
    assert.deepEqual(names.toSorted(), [
      "kubernetes:apps/v1:Deployment agent",
      "kubernetes:core/v1:Namespace agent",
      "kubernetes:core/v1:Secret agent",
      "kubernetes:core/v1:Service agent",
      "kubernetes:core/v1:ServiceAccount agent",
      "kubernetes:policy/v1:PodDisruptionBudget agent",
      "kubernetes:rbac.authorization.k8s.io/v1:ClusterRole agent",
      "kubernetes:rbac.authorization.k8s.io/v1:ClusterRoleBinding agent",
      "kubernetes:rbac.authorization.k8s.io/v1:Role agent",
      "kubernetes:rbac.authorization.k8s.io/v1:Role agent-jobs-ops",
      "kubernetes:rbac.authorization.k8s.io/v1:RoleBinding agent",
      "kubernetes:rbac.authorization.k8s.io/v1:RoleBinding agent-jobs-ops",
    ]);
  });

  it("loads no Kubernetes SDK for a program that only imports the library", () => {
    const program = `
      await import("./components/index.ts");
      const { cache } = (await import("node:module")).createRequire(import.meta.url);
      console.log(Object.keys(cache).join("\\n"));`;
    const loaded = execFileSync(process.execPath, ["--input-type=module", "--eval", program], {
      cwd: ROOT,
      encoding: "utf8",
    });
    assert.match(loaded, /@pulumi\/pulumi\//);
    assert.doesNotMatch(loaded, /@pulumi\/kubernetes\//);
  }).timeout(60_000);

  it("grants Jobs only where a hook runs one, no Secrets, and no ConfigMap of another's", async () => {
    const roles = (await printed()).filter(({ rules }) => rules);
    const on = (resource) =>
      roles.flatMap(({ metadata, rules }) =>
        rules
          .filter(({ resources }) => resources.includes(resource))
          .map((rule) => ({ ...rule, in: metadata.namespace })),
      );
    assert.deepEqual([on("jobs").map((rule) => rule.in), on("secrets"), on("*")], [["ops"], [], []]);
    const { resourceNames } = on("configmaps").find(({ verbs }) => verbs.includes("patch"));
    assert.deepEqual(resourceNames, [
      "node-rollout",
      "node-rollout.agent",
      "node-rollout-workers",
      "node-rollout.reports.workers",
    ]);
  });

  it("has the cluster-wide rights that docs/reference/kubernetes.md lists", () => {
    const [listed] = parseAllDocuments(
      /```yaml\n(.*?)```/s.exec(readFileSync(join(ROOT, "docs/reference/kubernetes.md"), "utf8"))[1],
    );
    const manifests = agentManifests(parseInstallation({ ...ARGS, spec: { ...SPEC, pools: { workers: {} } } }));
    assert.deepEqual(manifests.find(({ kind }) => kind === "ClusterRole").rules, listed.toJS().rules);
  });

  it("restarts the pods when the spec changes, and not when only its order does", () => {
    const checksumOf = (spec) =>
      agentManifests(parseInstallation({ ...ARGS, spec })).find(({ kind }) => kind === "Deployment").spec.template
        .metadata;
    assert.deepEqual(checksumOf({ pools: SPEC.pools, ...SPEC }), checksumOf(SPEC));
    assert.notDeepEqual(checksumOf({ ...SPEC, mailbox: "bastion" }), checksumOf(SPEC));
  });

  for (const [args, pattern] of [
    [["--manifests", "--clouds", "clouds.yaml"], /--image: is missing/],
    [["--manifests", "--image", "a"], /--clouds or --cloud-secret: give exactly one/],
    [["--manifests", "--image", "a", "--clouds", "agent.json"], /is not a clouds.yaml/],
    [["--manifests", "--image", "a", "--cloud-secret", "s", "--namespace", "Ops"], /--namespace: is not a namespace/],
    [["--manifests", "--image", "a", "--cloud-secret", "s", "--file", "clouds.yaml"], /--file.*uses itself/],
    [["--image", "a"], /need --manifests/],
    [["--listen", "9464"], /--listen cannot be "9464"/],
    [["--interval", "5"], /--interval cannot be "5"/],
  ]) {
    it(`refuses ${args.join(" ")}`, async () => {
      const { code, output } = await command(...args);
      assert.match(output, pattern);
      assert.equal(code, 3);
    });
  }

  for (const [spec, pattern] of [
    [{ cluster: "prod" }, /pools: names no pool/],
    [{ pools: { workers: {} } }, /cluster: is missing/],
    [{ cluster: "prod", pool: {} }, /pool: is not a known key. Did you mean "pools"/],
    [{ cluster: "prod", pools: { workers: { image: "a" } } }, /pools.workers.image: comes with each request/],
    [
      { cluster: "prod", pools: { workers: { nova: { networks: ["a"] } } } },
      /pools.workers.nova.networks: has no place/,
    ],
    [{ cluster: "prod", pools: { workers: { hooks: { preDrain: [{}] } } } }, /pools.workers.hooks.preDrain\[0\]/],
    [{ cluster: "prod", pools: { plane: { controlPlane: { etcd: {} } } } }, /mailbox: is missing/],
  ]) {
    it(`refuses the spec ${JSON.stringify(spec)}`, () => assert.throws(() => parseAgentSpec(spec), pattern));
  }

  it("takes a spec for Heat alone", () => {
    assert.deepEqual(parseAgentSpec({ heat: { stacks: ["mine"] } }).heat.stacks, ["mine"]);
  });

  it("finds a pod's service account, also on IPv6", () => {
    const env = { KUBERNETES_SERVICE_HOST: "::1", KUBERNETES_SERVICE_PORT: "443" };
    assert.equal(inClusterKubeconfig(folder, {}), undefined);
    assert.throws(() => inClusterKubeconfig(folder, env), /automountServiceAccountToken/);
    writeFileSync(join(folder, "token"), "t");
    const { clusters, users } = JSON.parse(inClusterKubeconfig(folder, env));
    assert.deepEqual(
      [clusters[0].cluster.server, users[0].user],
      ["https://[::1]:443", { tokenFile: join(folder, "token") }],
    );
  });

  it("has an example whose two halves name the same pools", () => {
    const read = (name) => readFileSync(join(ROOT, "examples/agent", name), "utf8");
    const { pools, errors } = readStackConfig(parseSpec(read("Pulumi.prod.yaml"), "the example").values);
    const { config } = parseInstallation({ ...ARGS, spec: parse(read("agent.yaml")) });
    assert.deepEqual([errors, pools.map(({ name }) => name)], [[], [...config.pools.keys()]]);
  });
});
