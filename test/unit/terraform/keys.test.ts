import assert from "node:assert/strict";
import { configOf, parseImportId } from "../../../src/terraform/import.ts";
import { parseInputs } from "../../../src/terraform/inputs.ts";
import { toAttributePath, toAttributes, toConfig, withAttributeNames } from "../../../src/terraform/keys.ts";
import { UNKNOWN } from "../../../src/terraform/protocol.ts";
import { journal } from "../service/world.ts";

describe("Terraform's names for the config's keys", () => {
  const attributes = {
    node_labels: { my_label: "a", myLabel: "b" },
    magnum_labels: { kube_tag: null },
    hooks: { pre_drain: [{ job: { on_node: true, pod_spec: { hostPID: true, not_ours: { a_b: null } } } }] },
    nova: { ports: { my_net: { allowed_address_pairs: [{ ip_address: "10.0.0.1" }] } } },
  };
  const config = {
    nodeLabels: { my_label: "a", myLabel: "b" },
    magnumLabels: { kube_tag: null },
    hooks: { preDrain: [{ job: { onNode: true, podSpec: { hostPID: true, not_ours: { a_b: null } } } }] },
    nova: { ports: { my_net: { allowedAddressPairs: [{ ipAddress: "10.0.0.1" }] } } },
  };

  it("are converted both ways, and leave the user's own maps as they are", () => {
    assert.deepEqual(toConfig({ ...attributes, id: "1", adopt: null }), { config, fieldErrors: [] });
    assert.deepEqual(toAttributes(config), attributes);
  });

  it("are used in paths", () => {
    const paths = ["hooks.preDrain[0].job.podSpec.onNode", "nova.ports.myNet.vnicType", "nodeLabels.maxSize", ""];
    assert.deepEqual(paths.map(toAttributePath), [
      "hooks.pre_drain[0].job.pod_spec.onNode",
      "nova.ports.myNet.vnic_type",
      "node_labels.maxSize",
      "",
    ]);
  });

  it("are used in remedies, but not for the fields of Kubernetes or the names of objects", () => {
    assert.equal(
      withAttributeNames(
        "Raise rollout.maxSurge or drainTimeout, or the maxUnavailable of shop/minSize in /a/onDelete.",
      ),
      "Raise rollout.max_surge or drain_timeout, or the maxUnavailable of shop/minSize in /a/onDelete.",
    );
  });
});

describe("a resource's arguments", () => {
  const pool = { cluster: "prod", name: "workers", image: "ubuntu", flavor: "m1.large", size: 2 };
  function errorsIn(changes) {
    try {
      parseInputs({ ...pool, ...changes });
      return [];
    } catch (error) {
      return error.fieldErrors.map(({ path }) => path);
    }
  }

  const cases = [
    ["refuse a key in camel case", { rollout: { maxSurge: 1 } }, ["rollout"]],
    ["refuse a misspelt key in a list", { hooks: { notify: [{ shell: "true", tiemout: "1m" }] } }, ["hooks.notify[0]"]],
    ["refuse an object for a list", { taints: { key: "a" } }, ["taints"]],
    ["refuse a bad name at its attribute", { name: "Workers" }, ["name"]],
    ["refuse a timeout without a unit", { timeouts: { create: "5", update: null } }, ["timeouts.create"]],
    ["refuse a known value beside an unknown one", { size: UNKNOWN, rollout: { soak: "5" } }, ["rollout.soak"]],
    ["take unknown values of any type", { name: UNKNOWN, rollout: UNKNOWN, taints: [UNKNOWN], timeouts: UNKNOWN }, []],
    ["take unknown values that may turn out to be null", { min_size: UNKNOWN, nova: UNKNOWN, adopt: UNKNOWN }, []],
    ["take an unknown part of a hook", { hooks: { notify: [{ shell: UNKNOWN, http: UNKNOWN }] } }, []],
  ];
  for (const [behaviour, changes, paths] of cases) it(behaviour, () => assert.deepEqual(errorsIn(changes), paths));

  it("make no request while one is unknown", () => {
    assert.equal(parseInputs({ ...pool, revision: UNKNOWN }), undefined);
    assert.equal(parseInputs({ ...pool, id: UNKNOWN, timeouts: { update: "1m" } }).timeouts.update, 60_000);
  });
});

describe("an imported pool", () => {
  it("has the arguments that its journal records", () => {
    const nova = { networks: ["private"], keyPair: "ops", join: "kubeadm" };
    const { nova: found, ...rest } = toAttributes(
      configOf(journal("workers", "image-1", { nova, nodeLabels: { a: "b" } })),
    );
    assert.deepEqual(rest, { image: "ubuntu", flavor: "m1.large", size: 2, node_labels: { a: "b" } });
    assert.deepEqual([found.networks, found.key_pair, found.join], [["private"], "ops", "kubeadm"]);
  });
});

describe("an import's id", () => {
  it("has the pool after the cluster's last slash, and may say how to get there", () => {
    assert.deepEqual(parseImportId("capi/prod/workers?management_context=hub&kubeconfig=/etc/k&agent=nova"), {
      name: "workers",
      access: { cluster: "capi/prod", managementContext: "hub", kubeconfig: "/etc/k" },
      agent: "nova",
    });
  });

  it("is refused in any other form", () => {
    for (const id of ["workers", "prod/", "prod/workers?clod=east", "prod/workers?agent=true"])
      assert.throws(() => parseImportId(id), /CLUSTER\/POOL/);
  });
});
