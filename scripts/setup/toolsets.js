import { programs, realStackPrograms } from "./programs.js";
import { SetupError } from "./shell.js";

// A tool is a program of programs.js or terraform.js, a root file system of root-file-systems.js, "openstack"
// (Keystone, Magnum, Heat and the openstack command), "real-openstack" (Nova and its peers), "cluster-api" (two
// releases of its manager), "pulumi-languages" (the plugin, the YAML host and the SDK generators), or "node-rollout"
// (the build and its command).
const namesOf = (list) => list.map(({ name }) => name);
const PRODUCT = ["node", "pulumi", "node-rollout"];
const ROLLOUT = [...PRODUCT, "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "openstack"];
const TERRAFORM = ["go", "tofu", "terraform-provider-noderollout"];

/** The scripts of package.json each name the smallest set that they can run with. */
const TOOLSETS = {
  node: ["node"],
  build: ["node", "node-rollout"],
  // The unit tests start no service, but some of them read the Heat templates that come with Magnum.
  unit: ["node", "openstack"],
  product: PRODUCT,
  rollout: ROLLOUT,
  sandbox: [...ROLLOUT, "kubectl"],
  bench: [...ROLLOUT, "kubectl", "go", "cluster-api"],
  soak: [...ROLLOUT, ...TERRAFORM, "cluster-api", "pulumi-languages"],
  all: [
    ...namesOf(programs.filter((program) => !realStackPrograms.includes(program))),
    "openstack",
    "cluster-api",
    "terraform-provider-noderollout",
    "pulumi-languages",
    "node-rollout",
  ],
  "go-lint": ["node", "go", "errcheck"],
  image: ["node", "node-rollout", "busybox"],
  real: [
    ...ROLLOUT,
    "kubectl",
    ...namesOf(realStackPrograms),
    "real-openstack",
    "busybox",
    "server",
    ...TERRAFORM,
    "terraform-provider-openstack",
  ],
};

/** The names of the tools in a set. */
export function toolsOf(toolset) {
  if (Object.hasOwn(TOOLSETS, toolset)) return TOOLSETS[toolset];
  throw new SetupError(`there is no set of tools named "${toolset}". Choose from ${Object.keys(TOOLSETS).join(", ")}.`);
}
