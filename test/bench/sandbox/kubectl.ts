/** The baselines: a careful operator's script around the real `kubectl drain`, one surge of nodes at a time. */
import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { isUsable } from "../../sandbox/cluster/kinds.ts";
import { inheritedVariables } from "../../sandbox/pulumi/environment.ts";
import { until } from "../../sandbox/until.ts";
import { Magnum } from "./magnum.ts";
import { type Contender, FLAVOR, PATIENCE_MS, type Site } from "./trial.ts";

const GREEN = "green";

async function run({ sandbox }: Site, ...args: string[]): Promise<void> {
  // Given a KUBECONFIG that has gone, kubectl would try localhost:8080. Given the flag, it stops.
  const flags = ["--kubeconfig", sandbox.cluster.kubeconfig, "--cache-dir", join(sandbox.dir, "kubectl-cache")];
  await promisify(execFile)("kubectl", [...flags, ...args], {
    env: inheritedVariables(),
    maxBuffer: Infinity,
    timeout: PATIENCE_MS,
  });
}

/** `kubectl drain` takes the nodes that it is given one after another, so each gets a process of its own. */
async function drain(site: Site, nodes: readonly string[]): Promise<void> {
  await Promise.all(nodes.map((node) => run(site, "drain", node, "--ignore-daemonsets", "--delete-emptydir-data")));
  const attachments = await site.sandbox.cluster.api.watch("VolumeAttachment");
  await until("volumes to detach", () => attachments.list().every(({ spec }) => !nodes.includes(spec.nodeName)));
}

export const kubectl: Contender = async (site) => {
  const { sandbox, scenario, groups, surge, newImage } = site;
  const blue = groups[0]?.name ?? "";
  const old = scenario.nodes[blue] ?? [];
  const before = new Set(sandbox.cluster.nodes.list().map(({ metadata }) => metadata.uid));
  const readyNew = (): number =>
    sandbox.cluster.nodes.list().filter((node) => !before.has(node.metadata.uid) && isUsable(node)).length;
  const magnum = await Magnum.logIn(sandbox, scenario.clusterId);
  // Fills kubectl's discovery cache, as an operator's would be.
  await run(site, "get", "nodes");

  async function replace(wave: readonly string[], done: number): Promise<void> {
    const size = done + wave.length;
    if (done > 0) await magnum.resize(GREEN, size);
    else await magnum.createGroup(GREEN, size, { image: newImage, flavor: FLAVOR });
    // With every old node cordoned no pod moves twice, and during the first boot it costs no time.
    if (done === 0) await run(site, "cordon", ...old);
    await until("the new nodes", () => readyNew() >= size, PATIENCE_MS);
    await drain(site, wave);
    const servers = wave.map((node) => sandbox.serverOf(node).id);
    await magnum.resize(blue, old.length - size, servers);
    await until("the old servers to go", () => servers.every((id) => !sandbox.servers.get(id)));
  }

  return async () => {
    for (let done = 0; done < old.length; done += surge) await replace(old.slice(done, done + surge), done);
    await run(site, "delete", "node", ...old);
    return {};
  };
};
