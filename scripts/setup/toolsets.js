import { programs } from "./programs.js";
import { SetupError } from "./shell.js";

// A tool is a program of programs.js, "openstack" (Keystone, Magnum, Heat and the openstack command), or
// "node-rollout" (the build in dist/ and its command).
const PRODUCT = ["node", "pulumi", "node-rollout"];
const ROLLOUT = [...PRODUCT, "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "openstack"];

/** The scripts of package.json each name the smallest set that they can run with. */
const TOOLSETS = {
  node: ["node"],
  build: ["node", "node-rollout"],
  // The unit tests start no service, but some of them read the Heat templates that come with Magnum.
  unit: ["node", "openstack"],
  product: PRODUCT,
  rollout: ROLLOUT,
  sandbox: [...ROLLOUT, "kubectl"],
  all: [...programs.map(({ name }) => name), "openstack", "node-rollout"],
};

/** The names of the tools in a set. */
export function toolsOf(toolset) {
  if (Object.hasOwn(TOOLSETS, toolset)) return TOOLSETS[toolset];
  throw new SetupError(`there is no set of tools named "${toolset}". Choose from ${Object.keys(TOOLSETS).join(", ")}.`);
}
