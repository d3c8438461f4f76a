import assert from "node:assert/strict";
import * as pulumi from "@pulumi/pulumi";
import { NodePool } from "../../../components/index.ts";
import { withSecretsMarked } from "../../../components/secrets.ts";
import { readStackConfig } from "../../../src/config/stack-config.ts";
import { ROLLOUT_TYPE } from "../../../src/config/resource-types.ts";

const POOL = { image: "ubuntu", flavor: "m1.large", size: 3 };
const nova = { networks: ["private"], userData: "hidden {{ secrets.token }}", secrets: { token: "hidden" } };

describe("a pool's credentials", () => {
  for (const isPreview of [false, true]) {
    it(`are secret in ${isPreview ? "a preview" : "an update"}, though given as plain text`, async () => {
      const { promise, resolve } = Promise.withResolvers();
      const newResource = ({ type, name, inputs }) => {
        if (type === ROLLOUT_TYPE && name === "plane") resolve(inputs);
        return { id: name, state: {} };
      };
      await pulumi.runtime.setMocks({ newResource, call: ({ inputs }) => inputs }, "project", "prod", isPreview);
      const endpoint = { url: "https://hidden", headers: { authorization: "hidden" } };
      const hooks = {
        preDrain: [{ http: endpoint }, { run: ["./plain.sh"], env: { TOKEN: "hidden" } }],
        canary: pulumi.output([{ prometheus: endpoint }]),
        silences: [endpoint],
      };
      const plane = new NodePool("plane", {
        cluster: "prod",
        ...POOL,
        nova,
        hooks,
        controlPlane: { etcd: { key: "hidden" } },
      });
      new NodePool("workers", { cluster: "prod", ...POOL, nova }, { dependsOn: [plane] });

      const plain = JSON.stringify(await promise, (_, value) =>
        value && pulumi.runtime.isRpcSecret(value) ? "…" : value,
      );
      assert.doesNotMatch(plain, /hidden/);
      assert.match(plain, /"name":"workers","nova":\{"networks"/);
    });
  }
});

describe("a hook's command", () => {
  const isEncrypted = async (hook) => {
    const [marked] = withSecretsMarked({ hooks: { preDrain: [hook] } }).hooks.preDrain;
    const [command] = Object.values(marked);
    return pulumi.isSecret(pulumi.output(command));
  };

  for (const hook of [
    { run: ["./notify", "hunter2"] },
    { shell: "mysql -phunter2" },
    { job: { image: "tools", command: ["flush", "hunter2"] } },
    { run: ["./plain.sh"] },
  ]) {
    it(`is encrypted, whatever it looks like: ${JSON.stringify(hook)}`, async () => {
      assert.equal(await isEncrypted(hook), true);
    });
  }

  it("leaves the hook's other settings readable", async () => {
    assert.equal(await isEncrypted({ timeout: "2m", run: ["./plain.sh"] }), false);
  });
});

describe("a control plane in a stack's config", () => {
  const plane = { ...POOL, nova, controlPlane: { externalEtcd: true } };
  const read = (pools) => readStackConfig({ cluster: "prod", pools: JSON.stringify(pools) });

  it("comes before the workers", () => {
    const order = read({ workers: POOL, plane }).pools.map(({ name, dependsOn }) => [name, dependsOn]);
    assert.deepEqual(order, [
      ["plane", []],
      ["workers", ["plane"]],
    ]);
  });

  it("cannot wait for them", () => {
    const { errors } = read({ workers: POOL, plane: { ...plane, dependsOn: ["workers"] } });
    assert.match(
      errors.join("\n"),
      /^[^\n]*plane.dependsOn: names workers, but workers wait for the control plane[^\n]*$/,
    );
  });
});
