/** The job done by hand, as a careful operator would: boot new servers, `kubectl drain` the old ones, delete them. */
import { execFile } from "node:child_process";
import { join } from "node:path";
import { tmpdir } from "node:os";
import { promisify } from "node:util";
import { until } from "../../sandbox/until.ts";
import type { RealCluster } from "./cluster.ts";
import type { Server } from "./hypervisor.ts";

export async function replaceWithKubectl(cluster: RealCluster, old: readonly Server[], image: string): Promise<void> {
  const flags = ["--kubeconfig", cluster.kubeconfig, "--cache-dir", join(tmpdir(), "kubectl")];
  async function kubectl(...args: string[]): Promise<void> {
    console.log(`$ kubectl ${args.join(" ")}`);
    await promisify(execFile)("kubectl", [...flags, ...args]);
  }
  await Promise.all(old.map((_server, index) => cluster.bootNode(`by-hand-${index + 1}`, image)));
  const names = old.map(({ name }) => name);
  // Cordoning every old node first keeps pods from moving twice.
  await kubectl("cordon", ...names);
  for (const name of names) await kubectl("drain", name, "--ignore-daemonsets", "--delete-emptydir-data");
  const { member, hypervisor } = cluster.cloud;
  for (const { id } of old) await member.call("nova", `DELETE /servers/${id}`);
  await until("the old servers to go", () => hypervisor.list().every(({ name }) => !names.includes(name)));
  await kubectl("delete", "node", ...names);
}
