import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { rootCertificates } from "node:tls";
import { stringify } from "yaml";
import { clusterRules, stateRules } from "../../../../src/agent/install/rbac.ts";
import { parseAgentSpec } from "../../../../src/agent/spec.ts";
import { KubeClient } from "../../../../src/clients/kubernetes/http/client.ts";
import { ApiError } from "../../../../src/clients/kubernetes/http/errors.ts";
import { mergeSettings, missingAgentKeys } from "../../../../src/config/agent-settings.ts";
import { readKubeadmCluster } from "../../../../src/drivers/nova/kubeadm/cluster-config.ts";
import { joinScript } from "../../../../src/drivers/nova/kubeadm/join-script.ts";
import { MAX_OWN_BYTES, withOwnUserData } from "../../../../src/drivers/nova/kubeadm/multipart.ts";
import { node } from "../../../support/objects.ts";
import { Cloud, dropped, refusal, requestFor, specOf, templateFor } from "./support.ts";

const JOIN = { join: "kubeadm" };
const SYSTEM = "/api/v1/namespaces/kube-system";
const CLUSTER_INFO = "/api/v1/namespaces/kube-public/configmaps/cluster-info";
const LEDGER = `${SYSTEM}/configmaps/node-rollout.tokens`;

const clusterInfo = (server, certificates = rootCertificates.slice(0, 1)) => ({
  data: {
    kubeconfig: stringify({
      clusters: [{ cluster: { server, "certificate-authority-data": btoa(certificates.join("\n")) } }],
    }),
  },
});

/** An API server that keeps objects by their paths. */
class Kubernetes {
  objects = new Map([
    [CLUSTER_INFO, clusterInfo("https://192.0.2.1:6443")],
    [`${SYSTEM}/configmaps/kubelet-config`, { data: { kubelet: "kind: KubeletConfiguration" } }],
  ]);
  /** Throws to refuse a request. */
  admit = () => undefined;
  api = new KubeClient({ pauseMs: 0, send: async (request) => this.#answer(request) }, new AbortController().signal, 1);

  constructor(configuration = { apiVersion: "kubeadm.k8s.io/v1beta4" }) {
    this.objects.set(`${SYSTEM}/configmaps/kubeadm-config`, {
      data: { ClusterConfiguration: stringify(configuration) },
    });
  }

  get tokenCount() {
    return [...this.objects.keys()].filter((path) => path.includes("/secrets/")).length;
  }

  setBootId(name, bootID) {
    this.objects.set(`/api/v1/nodes/${name}`, { status: { nodeInfo: { bootID } } });
  }

  #answer({ method, path, body }) {
    this.admit({ method, path, body });
    if (method === "POST") {
      const created = `${path}/${body.metadata.name}`;
      if (this.objects.has(created)) throw new ApiError(path, 409, { reason: "AlreadyExists" });
      return this.objects.set(created, body).get(created);
    }
    const object = this.objects.get(path);
    if (!object) throw new ApiError(path, 404, { reason: "NotFound" });
    if (method === "DELETE") this.objects.delete(path);
    if (method === "PATCH")
      object.data = Object.fromEntries(Object.entries({ ...object.data, ...body.data }).filter(([, text]) => text));
    return structuredClone(object);
  }
}

describe("the config of nova.join", () => {
  const flags = (kubeletExtraArgs) => ({ ...JOIN, kubeadm: { kubeletExtraArgs } });
  for (const [what, nova, pattern] of [
    ["another distribution", { join: "k3s" }, /nova.join: cannot be "k3s"/],
    ["kubeadm's settings without it", { kubeadm: {} }, /nova.join: is missing/],
    ["Ignition beside it", { ...JOIN, userData: '{"ignition":{}}' }, /nova.userData: must be for cloud-init/],
    ["user data that leaves it no room", { ...JOIN, userData: "#!".padEnd(MAX_OWN_BYTES + 1, "x") }, /leaves 32768/],
    ["a flag with its dashes", flags({ "--max-pods": 9 }), /without the leading dashes/],
    ["another name for the Node", flags({ "hostname-override": "a" }), /has its server's name/],
    ["a value that a shell would split or expand", flags({ v: "1 $(id)" }), /kubeadm cannot pass on/],
  ]) {
    it(`refuses ${what}`, () => assert.throws(() => specOf(nova), pattern));
  }

  it("refuses a control plane", () => {
    assert.throws(
      () => specOf(JOIN, { controlPlane: { etcd: { ca: "a", cert: "b", key: "c" } } }),
      /nova.join: joins workers only/,
    );
  });

  it("has a hash that no release may change, and that each setting does", () => {
    const hashOf = (nova) => templateFor(specOf(nova)).hash;
    assert.equal(hashOf(JOIN), "efa54a93");
    assert.equal(hashOf({ ...JOIN, kubeadm: {} }), hashOf(JOIN));
    assert.equal(hashOf(flags({ a: 1, b: 2 })), hashOf(flags({ b: "2", a: "1" })));
    const changes = [{}, JOIN, flags({ a: 1 }), { ...JOIN, kubeadm: { ignorePreflightErrors: ["Swap"] } }];
    assert.equal(new Set(changes.map(hashOf)).size, changes.length);
  });
});

describe("what a cluster says of joining it", () => {
  for (const [server, endpoint] of [
    ["https://api.example.com", "api.example.com:443"],
    ["https://[2001:db8::1]:6443", "[2001:db8::1]:6443"],
  ]) {
    it(`gives ${server} as a host and a port, and pins each authority`, async () => {
      const { objects, api } = new Kubernetes();
      objects.set(CLUSTER_INFO, clusterInfo(server, rootCertificates.slice(0, 2)));
      const { apiServerEndpoint, caCertHashes } = await readKubeadmCluster(api);
      assert.deepEqual([apiServerEndpoint, new Set(caCertHashes).size], [endpoint, 2]);
    });
  }

  for (const [apiVersion, extraArgs, hasExternalCloudProvider] of [
    ["v1beta3", { "cloud-provider": "external" }, true],
    ["v1beta4", [{ name: "cloud-provider", value: "external" }], true],
    ["v1beta4", undefined, false],
  ]) {
    it(`shows ${hasExternalCloudProvider ? "a" : "no"} cloud controller in ${apiVersion}`, async () => {
      const { api } = new Kubernetes({ apiVersion: `kubeadm.k8s.io/${apiVersion}`, controllerManager: { extraArgs } });
      assert.partialDeepStrictEqual(await readKubeadmCluster(api), { apiVersion, hasExternalCloudProvider });
    });
  }

  it("is refused with each ConfigMap that is missing or damaged", async () => {
    const { objects, api } = new Kubernetes();
    objects.set(CLUSTER_INFO, clusterInfo("https://192.0.2.1", []));
    objects.delete(`${SYSTEM}/configmaps/kubelet-config`);
    await assert.rejects(readKubeadmCluster(api), /cluster-info is not as kubeadm writes it.*\n.*no .*kubelet-config/);
  });
});

describe("the join script", () => {
  const scriptFor = ({ apiVersion = "v1beta4", settings = undefined } = {}) =>
    joinScript({
      cluster: { apiVersion, apiServerEndpoint: "a:1", caCertHashes: ["sha256:0"], hasExternalCloudProvider: true },
      ...{ settings, token: { id: "abcdef", secret: "0123456789abcdef" }, nodeName: "one", taints: [] },
    });
  const registrationIn = (script) => JSON.parse(/^\{.*$/m.exec(script)[0]).nodeRegistration;

  it("gives the kubelet's flags in the form of each version, and lets the config overrule the cluster", () => {
    const settings = { kubeletExtraArgs: { "cloud-provider": "" }, ignorePreflightErrors: ["Swap", "All"] };
    assert.deepEqual(registrationIn(scriptFor({ apiVersion: "v1beta3" })).kubeletExtraArgs, {
      "cloud-provider": "external",
    });
    const { kubeletExtraArgs, ignorePreflightErrors } = registrationIn(scriptFor({ settings }));
    assert.deepEqual([kubeletExtraArgs, ignorePreflightErrors], [[{ name: "cloud-provider", value: "" }], ["all"]]);
  });

  it("tries again, hands the user's text over as it is, and removes the file with the token", () => {
    const folder = mkdtempSync(join(tmpdir(), "join-"));
    const text = "\nEND\n$(exit 9) '\"`";
    const program = (name, body) => writeFileSync(join(folder, name), `#!/bin/sh\n${body}\n`, { mode: 0o700 });
    program("kubeadm", '[ -e tried ] || { : >tried; exit 1; }\ncat "$3" >seen');
    program("sleep", "");
    const script = scriptFor({ settings: { ignorePreflightErrors: [text] } }).replaceAll(/\/(run|etc)\//g, "./");
    const env = { PATH: `${folder}:${process.env.PATH}` };
    try {
      assert.equal(spawnSync("sh", ["-c", script], { cwd: folder, env }).status, 0);
      assert.equal(registrationIn(readFileSync(join(folder, "seen"), "utf8")).ignorePreflightErrors.at(-1), text);
      assert.deepEqual(readdirSync(folder).sort(), ["kubeadm", "seen", "sleep", "tried"]);
    } finally {
      rmSync(folder, { recursive: true });
    }
  });

  it("follows the user's own user data, and fits into Nova's limit with the largest", () => {
    const own = "#cloud-config\n# é".padEnd(MAX_OWN_BYTES - 1, "x");
    const archive = withOwnUserData(scriptFor(), own);
    const [, first, second] = archive.split(/\n--node-rollout(?:--)?\n/).map((part) => part.split("\n\n")[1]);
    assert.deepEqual([Buffer.from(first, "base64").toString(), second], [own, scriptFor()]);
    assert.ok(Buffer.byteLength(archive) < 49_149);
  });

  it("nests the user's own archive, under another boundary than that has", () => {
    const own = withOwnUserData("#!/bin/sh\n", "#cloud-config\n");
    assert.ok(withOwnUserData(scriptFor(), own).includes(`\n--node-rollout-x\n${own}\n--node-rollout-x\n`));
  });
});

describe("a server's bootstrap token", () => {
  const spec = specOf(JOIN);
  let cloud, kubernetes;
  const newDriver = () => cloud.driver(spec, {}, 0, kubernetes.api);
  const failWith = (error) => () => {
    throw error;
  };
  beforeEach(() => {
    [cloud, kubernetes] = [new Cloud(), new Kubernetes()];
  });

  for (const [what, error, tokenCount] of [
    ["is deleted when Nova refuses the", refusal(403, "Quota exceeded"), 0],
    ["is kept when the reply is lost to the", dropped(), 1],
  ]) {
    it(`${what} create`, async () => {
      cloud.onWrite = failWith(error);
      await assert.rejects(newDriver().create(requestFor(spec, 1)));
      assert.deepEqual([kubernetes.tokenCount, kubernetes.objects.has(LEDGER)], [tokenCount, tokenCount > 0]);
    });

    it(`${what} rebuild`, async () => {
      const driver = newDriver();
      cloud.add("one");
      await driver.observe([]);
      cloud.onWrite = failWith(error);
      await assert.rejects(driver.rebuildServer("one", "new"));
      assert.equal(kubernetes.tokenCount, tokenCount);
    });
  }

  it("is not quoted from a webhook's refusal, and no server boots without it", async () => {
    let secret;
    kubernetes.admit = ({ method, path, body }) => {
      if (method !== "POST" || !path.endsWith("/secrets")) return;
      secret = body.stringData["token-secret"];
      throw new ApiError(path, 400, { message: `admission webhook denied ${secret} ${btoa(secret)}` });
    };
    await assert.rejects(newDriver().create(requestFor(spec, 1)), /got no bootstrap token.*\[secret\] \[secret\]/);
    assert.deepEqual([cloud.servers, kubernetes.objects.has(LEDGER)], [[], false]);
  });

  it("is recorded in a further ConfigMap while the first is full", async () => {
    kubernetes.admit = ({ method, path }) => {
      if (method === "PATCH" && path === LEDGER && kubernetes.objects.has(LEDGER))
        throw new ApiError(path, 422, { reason: "Invalid" });
    };
    for (const count of [1, 2]) await newDriver().create(requestFor(spec, count));
    assert.ok(kubernetes.objects.has(`${LEDGER}.2`));
    kubernetes.admit = () => undefined;
    await newDriver().tokens.deleteLeftovers({ pools: ["workers"], readServerNames: () => new Set() });
    assert.deepEqual([kubernetes.tokenCount, kubernetes.objects.has(`${LEDGER}.2`)], [0, false]);
  });

  it("outlasts the old Node of a rebuilt server, under that Node's name", async () => {
    const driver = newDriver();
    const nodeWith = (bootId) => [node("one.novalocal", { serverId: "one", bootId })];
    cloud.add("one");
    kubernetes.setBootId("one.novalocal", "before");
    await driver.observe(nodeWith("before"));
    await driver.rebuildServer("one", "new");
    assert.match(atob(cloud.writes[0].body.rebuild.user_data), /"name":"one.novalocal"/);
    await driver.observe(nodeWith("before"));
    assert.equal(kubernetes.tokenCount, 1);
    await driver.observe(nodeWith("after"));
    assert.equal(kubernetes.tokenCount, 0);
  });

  it("is deleted by a later run once its node has joined, its server is gone or it has expired", async () => {
    await newDriver().create(requestFor(spec, 3));
    const [joined, , booting] = cloud.servers.map(({ name }) => name);
    const records = () => kubernetes.objects.get(LEDGER).data;
    const tokensLeftAfter = async (pools, serverNames) => {
      await newDriver().tokens.deleteLeftovers({ pools, readServerNames: serverNames && (() => new Set(serverNames)) });
      return kubernetes.tokenCount;
    };
    kubernetes.setBootId(joined, "first");
    assert.equal(await tokensLeftAfter(["others"], []), 3);
    assert.equal(await tokensLeftAfter(["workers"], undefined), 2);
    assert.equal(await tokensLeftAfter(["workers"], [joined, booting]), 1);
    const [[id, text]] = Object.entries(records());
    assert.equal(JSON.parse(text).server, booting);
    records()[id] = JSON.stringify({ ...JSON.parse(text), expires: "2001-01-01T00:00:00Z" });
    assert.equal(await tokensLeftAfter(["others"], undefined), 0);
    assert.ok(!kubernetes.objects.has(LEDGER));
  });
});

describe("nova.join through the agent", () => {
  const secretVerbsFor = (nova) => {
    const config = parseAgentSpec({ cluster: "edge", pools: { workers: { nova } } });
    const rules = [...clusterRules(config), ...stateRules(config)];
    return rules.flatMap(({ resources, verbs }) => (resources.includes("secrets") ? verbs : []));
  };

  it("has a right over Secrets only if the agent's spec grants it, and never reads them", () => {
    assert.deepEqual([secretVerbsFor({}), secretVerbsFor(JOIN)], [[], ["create", "delete"]]);
    assert.deepEqual(missingAgentKeys({ nova: JOIN }, false, { nova: {} }), ["nova.join"]);
    assert.deepEqual(missingAgentKeys({ nova: JOIN }, false, { nova: JOIN }), []);
  });

  it("is not turned on by that grant, which would replace the servers", () => {
    assert.deepEqual(mergeSettings({ nova: { networks: ["a"] } }, { nova: JOIN }).nova, { networks: ["a"] });
  });
});
