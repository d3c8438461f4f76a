/** The baselines: a careful operator's script around the real `kubectl drain`, one surge of nodes at a time. */
import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { isUsable } from "../../sandbox/cluster/kinds.ts";
import type { Scenario } from "../../sandbox/index.ts";
import { inheritedVariables } from "../../sandbox/pulumi/environment.ts";
import { until } from "../../sandbox/until.ts";
import { Magnum } from "./magnum.ts";
import { type Contender, FLAVOR, TIMEOUT_MS, type TrialEnvironment } from "./trial.ts";

const GREEN = "green";

async function run({ sandbox }: TrialEnvironment<Scenario>, ...args: string[]): Promise<void> {
  // With --kubeconfig, kubectl fails if the file is missing. With KUBECONFIG it would try localhost:8080.
  const flags = ["--kubeconfig", sandbox.cluster.kubeconfig, "--cache-dir", join(sandbox.dir, "kubectl-cache")];
  await promisify(execFile)("kubectl", [...flags, ...args], {
    env: inheritedVariables(),
    maxBuffer: Infinity,
    timeout: TIMEOUT_MS,
  });
}

/** `kubectl drain` takes the nodes that it is given one after another, so each gets a process of its own. */
async function drain(environment: TrialEnvironment<Scenario>, nodes: readonly string[]): Promise<void> {
  await Promise.all(
    nodes.map((node) => run(environment, "drain", node, "--ignore-daemonsets", "--delete-emptydir-data")),
  );
  const attachments = await environment.sandbox.cluster.api.watch("VolumeAttachment");
  await until("volumes to detach", () => attachments.list().every(({ spec }) => !nodes.includes(spec.nodeName)));
}

export const kubectl: Contender<Scenario> = async (environment) => {
  const { sandbox, site: scenario, groups, surge, newImage } = environment;
  const blue = groups[0]?.name ?? "";
  const old = scenario.nodes[blue] ?? [];
  const before = new Set(sandbox.cluster.nodes.list().map(({ metadata }) => metadata.uid));
  const readyNew = (): number =>
    sandbox.cluster.nodes.list().filter((node) => !before.has(node.metadata.uid) && isUsable(node)).length;
  const magnum = await Magnum.logIn(sandbox, scenario.clusterId);
  // Fills kubectl's discovery cache, as an operator's would be.
  await run(environment, "get", "nodes");

  async function replace(wave: readonly string[], done: number): Promise<void> {
    const size = done + wave.length;
    if (done > 0) await magnum.resize(GREEN, size);
    else await magnum.createGroup(GREEN, size, { image: newImage, flavor: FLAVOR });
    // Cordoning every old node keeps pods from moving twice, and it costs no time while the first servers boot.
    if (done === 0) await run(environment, "cordon", ...old);
    await until("the new nodes", () => readyNew() >= size, TIMEOUT_MS);
    await drain(environment, wave);
    const servers = wave.map((node) => sandbox.serverOf(node).id);
    await magnum.resize(blue, old.length - size, servers);
    await until("the old servers to go", () => servers.every((id) => !sandbox.servers.get(id)));
  }

  return async () => {
    for (let done = 0; done < old.length; done += surge) await replace(old.slice(done, done + surge), done);
    await run(environment, "delete", "node", ...old);
    return {};
  };
};
