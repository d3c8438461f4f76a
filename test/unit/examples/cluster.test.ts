import assert from "node:assert/strict";
import { registerHooks } from "node:module";
import * as pulumi from "@pulumi/pulumi";
import { ROLLOUT_TYPE } from "../../../src/config/resource-types.ts";
import { parsePool } from "../../../src/config/schema/pool.ts";

const KUBECONFIG = "apiVersion: v1\nkind: Config\n";
const CLUSTER = "openstack:containerinfra/cluster:Cluster";

describe("examples/cluster, on Pulumi's mocks", () => {
  const inputsOf = new Map();
  let outputs;

  function newResource({ type, name, inputs }) {
    const kind = type.split(":").at(-1);
    const made = {
      [CLUSTER]: { kubeconfig: { raw_config: KUBECONFIG } },
      [ROLLOUT_TYPE]: { generation: "workers-1", nodes: ["node-0"] },
    };
    inputsOf.set(`${kind} ${name}`, inputs);
    return { id: `id of ${kind} ${name}`, state: { ...inputs, ...made[type] } };
  }

  before(async () => {
    await pulumi.runtime.setMocks({ newResource, call: ({ inputs }) => inputs }, "cluster", "prod", false, "acme");
    pulumi.runtime.setAllConfig({
      "cluster:externalNetworkId": "public",
      "cluster:controlPlaneImageUrl": "https://images.example.com/1.qcow2",
      "cluster:workerImageUrl": "https://images.example.com/2.qcow2",
    });
    // The package's name would lead to the build, which may be stale.
    const source = import.meta.resolve("../../../components/index.ts");
    const hooks = registerHooks({
      resolve: (name, context, next) => next(name === "pulumi-node-rollout" ? source : name, context),
    });
    const program = await import("../../../examples/cluster/index.ts").finally(() => hooks.deregister());
    outputs = await new Promise((resolve) => pulumi.output({ ...program }).apply(resolve));
  });
  after(() => pulumi.runtime.setAllConfig({}));

  it("gives the pool the cluster's id, and its kubeconfig as a secret", () => {
    const { access } = inputsOf.get("Rollout workers");
    assert.ok(pulumi.runtime.isRpcSecret(access));
    assert.deepEqual(access.value, { cluster: "id of Cluster cluster", kubeconfig: KUBECONFIG });
  });

  it("gives it valid settings, with the image's id and the load balancer's pool", () => {
    const revealed = JSON.stringify(inputsOf.get("Rollout workers").pool, (_, value) =>
      pulumi.runtime.isRpcSecret(value) ? value.value : value,
    );
    const { image, hooks } = parsePool("workers", JSON.parse(revealed));
    assert.equal(image, "id of Image workers");
    for (const [event, direction] of Object.entries({ nodeInService: "in", preDrain: "out", nodeRestored: "in" })) {
      const [{ run, env }] = hooks[event];
      assert.deepEqual([run.at(-1), env.BALANCER_POOL_ID], [direction, "id of Pool ingress"]);
    }
  });

  it("keeps the workers' image away from the control plane", () => {
    assert.equal(inputsOf.get("ClusterTemplate cluster").image, "id of Image control-plane");
    assert.equal(inputsOf.get("Cluster cluster").nodeCount, 0);
  });

  it("exports the pool's outputs", () => {
    assert.deepEqual([outputs.generation, outputs.nodes], ["workers-1", ["node-0"]]);
  });
});
