import { type Cluster, isReady, type Node } from "../cluster/index.ts";
import type { Process, Report } from "./process.ts";
import type { Tenant } from "./tenant.ts";

export interface HealerTiming {
  /** How long a Node is not Ready before anything is done. */
  unhealthyMs: number;
  /** How long a reboot is given to work. */
  rebuildDelayMs: number;
}

const serverOf = ({ status }: Node): string => status?.nodeInfo?.systemUUID ?? "";

/** Simulates magnum-auto-healer, which first reboots an unhealthy worker and then replaces it, with no drain. */
export class Healer implements Process {
  readonly #cluster: Cluster;
  readonly #tenant: Tenant;
  readonly #timing: HealerTiming;
  readonly #report: Report;
  /** These two are by server id. */
  #sickSince = new Map<string, number>();
  readonly #rebootedAt = new Map<string, number>();
  readonly #toUncordon = new Set<string>();

  constructor(cluster: Cluster, tenant: Tenant, timing: HealerTiming, report: Report) {
    this.#cluster = cluster;
    this.#tenant = tenant;
    this.#timing = timing;
    this.#report = report;
  }

  async step(): Promise<void> {
    const workers = this.#cluster.nodes
      .list()
      .filter(({ metadata }) => metadata.labels?.["node-role.kubernetes.io/control-plane"] === undefined);
    for (const { metadata } of workers.filter((node) => isReady(node) && this.#toUncordon.delete(serverOf(node)))) {
      await this.#cluster.api.patch("Node", metadata, { spec: { unschedulable: null } });
    }
    const now = Date.now();
    const sick = workers.filter((node) => !isReady(node));
    this.#sickSince = new Map(sick.map(serverOf).map((id) => [id, this.#sickSince.get(id) ?? now]));
    const { unhealthyMs, rebuildDelayMs } = this.#timing;
    const due = sick.find(
      (node) =>
        now - (this.#sickSince.get(serverOf(node)) ?? now) >= unhealthyMs &&
        now - (this.#rebootedAt.get(serverOf(node)) ?? 0) >= rebuildDelayMs,
    );
    if (!due) return;
    const { status, node_count } = await this.#tenant.cluster();
    if (!status.endsWith("_COMPLETE")) return;
    await (this.#rebootedAt.has(serverOf(due)) ? this.#replace(due, node_count) : this.#reboot(due));
  }

  async #reboot(node: Node): Promise<void> {
    await this.#tenant.actOn(serverOf(node), { reboot: { type: "SOFT" } });
    this.#report({ action: "reboot", node: node.metadata.name });
    this.#rebootedAt.set(serverOf(node), Date.now());
    this.#toUncordon.add(serverOf(node));
  }

  /** If no group lists the node's address, the healer resizes default-worker with the whole cluster's node count. */
  async #replace(node: Node, clusterCount: number): Promise<void> {
    const addresses = new Set(node.status?.addresses?.map(({ address }) => address));
    const found = (await this.#tenant.groups()).find(({ node_addresses }) =>
      node_addresses?.some((one) => addresses.has(one)),
    );
    const group = found?.name ?? "default-worker";
    this.#report({ action: "replace", group, node: node.metadata.name });
    await this.#tenant.actOn(serverOf(node), { "os-stop": null });
    await this.#tenant.resize(group, found?.node_count ?? clusterCount, [serverOf(node)]);
    await this.#cluster.api.delete("Node", node.metadata);
  }
}
