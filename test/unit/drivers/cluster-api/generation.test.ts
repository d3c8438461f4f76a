import assert from "node:assert/strict";
import { parsePool } from "../../../../src/config/schema/pool.ts";
import { generationObjects } from "../../../../src/drivers/cluster-api/generation.ts";
import { marksOf, objectNameOf } from "../../../../src/drivers/cluster-api/marks.ts";
import { registrationOf, withRegistration } from "../../../../src/drivers/cluster-api/registration.ts";
import { buildTemplate, flavorNamed } from "../../../../src/drivers/cluster-api/template.ts";
import { bootstrap, deployment, IMAGE, infrastructure, resource } from "./support.ts";

const NAME = "prod-workers-0123abcd";
const SELECTOR = { "cluster.x-k8s.io/cluster-name": "prod", "cluster.x-k8s.io/deployment-name": NAME };

function templateOf(config = {}) {
  const spec = parsePool("workers", { image: IMAGE, flavor: "m1.large", size: 2, clusterApi: {}, ...config });
  return buildTemplate(spec, spec.image, flavorNamed(spec.flavor));
}

function copy(source, { config = {}, healthChecks = [], belongsToPool = true } = {}) {
  const template = templateOf(config);
  const request = {
    ...template,
    name: "workers-0123abcd",
    pool: "workers",
    template,
    settings: { nodeLabels: {}, taints: [] },
  };
  const made = generationObjects({ ...source, deployment: source.raw, healthChecks, belongsToPool }, request);
  const sent = JSON.parse(JSON.stringify(made));
  return Object.groupBy(
    sent.map(({ kind, manifest }) => ({ ...kind, ...manifest })),
    ({ kind }) => kind,
  );
}

describe("a generation of a Cluster API pool", () => {
  it("has a hash that no release may change, and that covers only what a Machine boots", () => {
    assert.equal(templateOf().hash, "0d77cf78");
    assert.equal(
      templateOf({ size: 5, clusterApi: { copyOf: "other" }, nodeLabels: { a: "b" } }).hash,
      templateOf().hash,
    );
    const changes = [{ image: "new" }, { flavor: "big" }, { clusterApi: { version: "1.35.0" } }];
    assert.equal(new Set([{}, ...changes].map((change) => templateOf(change).hash)).size, 4);
  });

  const cases = [
    [
      "a name in place of an id",
      { image: { id: "a" }, flavor: "m1.large" },
      { image: "new" },
      { image: { filter: { name: "new" } }, flavor: "m1.large" },
    ],
    [
      "an id in place of a reference",
      { image: { imageRef: { name: "a" } }, flavor: "m1.large" },
      {},
      { image: { id: IMAGE }, flavor: "m1.large" },
    ],
    [
      "a flavor's name in place of its id",
      { image: {}, flavorID: "7" },
      {},
      { image: { id: IMAGE }, flavor: "m1.large" },
    ],
    [
      "a flavor's id, where that is unchanged",
      { image: {}, flavorID: "7" },
      { flavor: "7" },
      { image: { id: IMAGE }, flavorID: "7" },
    ],
    [
      "a flavor of v1beta2",
      { image: {}, flavor: { id: "7" } },
      {},
      { image: { id: IMAGE }, flavor: { filter: { name: "m1.large" } } },
    ],
  ];
  for (const [what, before, config, after] of cases) {
    it(`gives OpenStack's provider ${what}`, () => {
      const made = copy(deployment({ infrastructure: infrastructure(before) }), { config });
      assert.deepEqual(made.OpenStackMachineTemplate[0].spec.template.spec, after);
    });
  }

  it("drops the marks of other owners, the autoscaler's range and an outdated capacity", () => {
    const labels = { team: "shop", "topology.cluster.x-k8s.io/owned": "", "app.kubernetes.io/managed-by": "Helm" };
    const annotations = {
      note: "kept",
      "argocd.argoproj.io/tracking-id": "app",
      "machinedeployment.clusters.x-k8s.io/revision": "4",
      "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size": "5",
      "capacity.cluster-autoscaler.kubernetes.io/cpu": "4",
    };
    const config = { flavor: "m1.xlarge", clusterApi: { version: "1.35.0" } };
    const [{ metadata, spec }] = copy(deployment({ metadata: { labels, annotations } }), { config }).MachineDeployment;
    const ours = { "node-rollout/pool": "workers", "node-rollout/generation": "workers-0123abcd" };
    assert.deepEqual(metadata, {
      name: NAME,
      labels: { team: "shop", ...SELECTOR, ...ours },
      annotations: { note: "kept" },
    });
    const {
      version,
      infrastructureRef,
      bootstrap: { configRef },
    } = spec.template.spec;
    assert.deepEqual([spec.replicas, version, infrastructureRef.name, configRef.name], [2, "v1.35.0", NAME, NAME]);
  });

  it("copies just the health checks that would stop watching its Machines", () => {
    const check = (name, matchLabels) =>
      resource("MachineHealthCheck", name, { selector: { matchLabels }, from: name });
    const healthChecks = [
      check("by name", { "cluster.x-k8s.io/deployment-name": "md-0" }),
      check("by label", { pool: "web" }),
      check("of another", { pool: "db" }),
    ];
    const source = deployment({ labels: { pool: "web" }, spec: { selector: { matchLabels: { pool: "web" } } } });
    const copied = (belongsToPool) =>
      copy(source, { healthChecks, belongsToPool }).MachineHealthCheck.map(({ metadata, spec }) => [
        metadata.name,
        spec.from,
        spec.selector.matchLabels,
      ]);
    assert.deepEqual(copied(true), [[NAME, "by name", SELECTOR]]);
    assert.deepEqual(copied(false), [
      [NAME, "by name", SELECTOR],
      [`${NAME}.2`, "by label", SELECTOR],
    ]);
  });

  it("has a name of its own in each cluster of a namespace, however long their names are", () => {
    const names = ["a", "b"].map((last) => objectNameOf("c".repeat(62) + last, "twenty-letters-of-it-0123abcd-2"));
    assert.deepEqual([new Set(names).size, ...names.map(({ length }) => length)], [2, 63, 63]);
  });

  it("is not mistaken for a copy that somebody has made of it", () => {
    const labels = { "node-rollout/pool": "workers", "node-rollout/generation": "workers-0123abcd" };
    assert.deepEqual(marksOf("prod", { metadata: { name: NAME, labels } }), {
      group: "workers-0123abcd",
      pool: "workers",
    });
    assert.deepEqual(marksOf("prod", { metadata: { name: "mine", labels } }), { group: "mine", pool: undefined });
  });
});

describe("what a kubeadm node registers with", () => {
  const [gpu, spot] = ["gpu", "spot"].map((key) => ({ key, effect: "NoSchedule" }));
  const agent = { key: "node.cilium.io/agent-not-ready", effect: "NoExecute" };
  const flag = (value) => [{ name: "node-labels", value }];
  const original = bootstrap({ kubeletExtraArgs: flag("tier=web,host={{ local_hostname }}"), taints: [gpu, agent] });

  function rewritten(template, wanted) {
    const { spec, annotations } = withRegistration(template, wanted);
    return bootstrap(spec.joinConfiguration.nodeRegistration, { annotations });
  }
  const registration = (template) => template.spec.template.spec.joinConfiguration.nodeRegistration;

  it("is inherited, but for start-up taints and what cloud-init fills in", () => {
    assert.deepEqual(registrationOf(original), { nodeLabels: { tier: "web" }, taints: [gpu] });
  });

  it("gains the pool's labels and taints, but no label that would stop the kubelet", () => {
    const nodeLabels = {
      tier: "web",
      team: "shop",
      "node-role.kubernetes.io/worker": "",
      "node.kubernetes.io/pool": "a",
    };
    assert.deepEqual(registration(rewritten(original, { nodeLabels, taints: [gpu, spot] })), {
      kubeletExtraArgs: flag("tier=web,host={{ local_hostname }},team=shop,node.kubernetes.io/pool=a"),
      taints: [gpu, agent, spot],
    });
  });

  it("loses them again once the config drops them", () => {
    const first = rewritten(original, { nodeLabels: { tier: "web", team: "shop" }, taints: [gpu, spot] });
    assert.deepEqual(registrationOf(first), registrationOf(original));
    assert.deepEqual(registration(rewritten(first, registrationOf(original))), registration(original));
  });
});
