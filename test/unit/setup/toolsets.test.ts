import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { programs } from "../../../scripts/setup/programs.js";
import { rootFileSystems } from "../../../scripts/setup/root-file-systems.js";
import { goPrograms } from "../../../scripts/setup/terraform.js";
import { toolsOf } from "../../../scripts/setup/toolsets.js";

const { scripts } = JSON.parse(readFileSync(new URL("../../../package.json", import.meta.url), "utf8"));
const toolsetOf = (script: string) => /^node scripts\/with-tools\.js (\S+)/.exec(scripts[script])?.[1];
const installedBy = (script: string) => new Set(toolsOf(toolsetOf(script)));

const CLUSTER = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"];
const ROLLOUT = ["node", "pulumi", "node-rollout", "openstack", ...CLUSTER];
const OPTIONAL = [
  "kubectl",
  "go",
  "cluster-api",
  "pulumi-languages",
  "tofu",
  "terraform-provider-noderollout",
  "actionlint",
  "etcdctl",
  "haproxy",
  "prometheus",
  "alertmanager",
];

describe("the tools that a command installs", () => {
  const cases: [script: string, tools: string[]][] = [
    ["lint", ["node"]],
    ["api:check", ["node", "node-rollout"]],
    ["test:unit", ["node", "openstack"]],
    ["image", ["node", "node-rollout", "busybox"]],
    ["soak", [...ROLLOUT, "go", "cluster-api", "pulumi-languages", "tofu", "terraform-provider-noderollout"]],
    ["test", ROLLOUT],
    ["sandbox", [...ROLLOUT, "kubectl"]],
    ["bench", [...ROLLOUT, "kubectl", "go", "cluster-api"]],
    ["test:all", [...ROLLOUT, ...OPTIONAL]],
  ];
  for (const [script, tools] of cases) {
    it(`are only those that ${script} needs`, () => {
      assert.deepEqual(installedBy(script), new Set(tools));
    });
  }

  it("are enough for pulumi up and node-rollout after a plain setup", () => {
    assert.deepEqual(new Set(toolsOf("product")), new Set(["node", "pulumi", "node-rollout"]));
  });

  it("are all known to setup", () => {
    const known = new Set([
      ...[...programs, ...goPrograms, ...rootFileSystems].map(({ name }) => name),
      "openstack",
      "cluster-api",
      "pulumi-languages",
      "node-rollout",
    ]);
    for (const script of Object.keys(scripts).filter(toolsetOf)) {
      assert.deepEqual([script, ...installedBy(script).difference(known)], [script]);
    }
  });

  it("cannot be chosen by a name that no set has", () => {
    assert.throws(() => toolsOf("mocha"), /no set of tools named "mocha". Choose from node, /);
  });
});
