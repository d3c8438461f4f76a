import assert from "node:assert/strict";
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "yaml";
import { deploymentChange, deploymentsOn, serverChange } from "../../../../src/agent/heat/changes.ts";
import { evaluate, MASK, UNKNOWN, desiredPropertiesOf } from "../../../../src/agent/heat/template.ts";

describe("evaluating a Heat template", () => {
  const scope = {
    template: {
      parameters: {
        size: { type: "number" },
        zones: { type: "comma_delimited_list" },
        key: { type: "string" },
        tag: { type: "string", default: "v1" },
        map: { type: "json" },
      },
      conditions: { small: { equals: [{ get_param: "size" }, 0] }, big: { not: "small" }, odd: { yaql: {} } },
    },
    environment: { parameters: { size: "0", zones: "a,b", key: MASK, map: '{"a":[7]}' } },
    files: { "run.sh": "echo" },
    ids: { port: "port-1" },
    given: {},
  };
  const cases = [
    ["a default", { get_param: "tag" }, "v1"],
    ["a list passed as text", { get_param: "zones" }, ["a", "b"]],
    ["a path into a map", { get_param: ["map", "a", 0] }, 7],
    ["a hidden parameter", { get_param: "key" }, UNKNOWN],
    ["a text that holds a hidden parameter", { list_join: ["", ["x", { get_param: "key" }]] }, UNKNOWN],
    ["a reference", [{ port: { get_resource: "port" } }], [{ port: "port-1" }]],
    ["a resource that does not exist yet", { get_resource: "disk" }, UNKNOWN],
    ["an attribute", { get_attr: ["port", "name"] }, UNKNOWN],
    ["a file", { list_join: ["\n", ["#!", { get_file: "run.sh" }]] }, "#!\necho"],
    ["replacements, the longest first", { str_replace: { template: "A AB", params: { A: "AB", AB: "x" } } }, "AB x"],
    ["a condition", { if: ["big", { get_resource: "disk" }, "local"] }, "local"],
    ["a condition that cannot be told", { if: ["odd", 1, 1] }, UNKNOWN],
  ];
  for (const [what, snippet, value] of cases)
    it(`reads ${what}`, () => assert.deepEqual(evaluate(snippet, scope), value));
});

describe("what an update changes", () => {
  const has = { image: "old", flavor: "m1", networks: [{ port: "p" }], user_data: "secret" };
  const cases = [
    ["nothing", {}, undefined],
    ["only metadata", { metadata: { a: "b" } }, undefined],
    ["the image", { image: "new" }, { what: "changes its image", restarts: true }],
    ["the user data", { user_data: "other" }, { what: "changes its user_data", restarts: true }],
    ["a port", { networks: [{ port: "q" }] }, { what: "changes its networks", restarts: false }],
    ["a property that is dropped", { networks: undefined }, { what: "changes its networks", restarts: false }],
    ["what cannot be told", { image: UNKNOWN }, { what: "may change its image", restarts: false }],
  ];
  for (const [what, wanted, change] of cases) {
    it(`sees ${what}`, () => assert.deepEqual(serverChange({ has, wanted: { ...has, ...wanted } }), change));
  }

  it("expects a restart of a deployment only when it moves to another ostree commit", () => {
    const before = { input_values: { kube_tag_input: "v1", ostree_commit_input: "" } };
    const after = (inputs) =>
      deploymentChange("up", { has: before, wanted: { input_values: { ...before.input_values, ...inputs } } });
    assert.equal(after({}), undefined);
    assert.equal(after({ kube_tag_input: "v2" }).restarts, false);
    assert.equal(after({ ostree_commit_input: "abc" }).restarts, true);
  });
});

describe("Magnum's own templates", () => {
  const pattern = "../../../../.tools/openstack/lib/*/site-packages/magnum/drivers/k8s_fedora_coreos_v1/templates";
  const cases = [
    ["kubeminion.yaml", "kube-minion", 0],
    ["kubeminion.yaml", "kube-minion-bfv", 20],
    ["kubemaster.yaml", "kube-master", 0],
    ["kubemaster.yaml", "kube-master-bfv", 20],
  ];
  for (const [file, server, volumeSize] of cases) {
    it(`can be read in full for ${server} and its upgrade`, () => {
      const [folder] = globSync(join(import.meta.dirname, pattern));
      const template = parse(readFileSync(join(folder, file), "utf8"), { uniqueKeys: false });
      const named = (names) => Object.fromEntries(Object.keys(names).map((name) => [name, name]));
      const scope = {
        template,
        environment: { parameters: { ...named(template.parameters), boot_volume_size: volumeSize } },
        files: new Proxy({}, { get: () => "script" }),
        ids: named(template.resources),
        given: {},
      };
      assert.deepEqual(deploymentsOn(server, scope), ["upgrade_kubernetes_deployment"]);
      for (const name of [server, "upgrade_kubernetes_deployment", "upgrade_kubernetes"]) {
        const wanted = desiredPropertiesOf(name, scope);
        assert.deepEqual(JSON.parse(JSON.stringify(wanted)), wanted, `Something in ${name} is unknown.`);
      }
    });
  }
});
