/**
 * Rook, as in its example cluster-on-pvc.yaml: three monitors and three portable OSDs on Cinder volumes, and a manager.
 * It ignores cordons, taints and evictions, and acts when a daemon goes down. It follows these files of
 * https://github.com/rook/rook/tree/d0c3b9ce6d64/pkg/operator/ceph:
 * - disruption/clusterdisruption/osd.go: the OSDs' budgets;
 * - cluster/mon/drain.go and cluster/mon/spec.go: the monitors and their budget;
 * - cluster/osd/spec.go, cluster/osd/volumes.go and controller/spec.go: the OSDs and the host directories;
 * - cluster/nodedaemon/reconcile.go, crash.go and exporter.go: the two helpers on each node.
 */
import type { Manifest, Pod } from "../cluster/kinds.ts";
import { DISPOSABLE_PATHS, SERVES_ITS_NODE } from "../referee/annotations.ts";
import { budget, deployment, type DeploymentOptions, type HostPath, volume } from "../workloads.ts";
import { customOwner, nodeOf, Operator, ownedBy, type StopCause, type World } from "./operator.ts";

const MONITORS = ["a", "b", "c"];
const OSD_BUDGET = "rook-ceph-osd";
const MONITOR_BUDGET = "rook-ceph-mon-pdb";
const FAILURE_DOMAIN = "topology-location-host";
const HOSTNAME = "kubernetes.io/hostname";
/** Longer than a reconciliation takes, as a real daemon's start is. */
const START_MS = 1000;
/** From the return of the last OSD until all placement groups are clean. */
const RECOVERY_MS = 1000;

/** Every Ceph pod has these, for its sockets, logs and crash reports. */
const COMMON_PATHS: readonly HostPath[] = [
  { path: "/var/lib/rook/exporter", type: "DirectoryOrCreate" },
  { path: "/var/lib/rook/rook-ceph/log" },
  { path: "/var/lib/rook/rook-ceph/crash" },
];

interface Osd {
  readonly id: string;
  /** The name of its claim, or of the node whose disk it uses. */
  readonly failureDomain: string;
  readonly portable: boolean;
}

export interface RookOptions {
  /** A node with a fourth OSD on a disk of its own, as in the example cluster.yaml. */
  readonly hostOsdOn?: string;
}

const blockingBudgetOf = (failureDomain: string): string => `rook-ceph-osd-host-${failureDomain}`;

export class Rook extends Operator {
  readonly #owner = customOwner("ceph.rook.io/v1", "CephCluster", "rook-ceph");
  #osds: Osd[];
  /** The failure domains whose placement groups are not clean, with the time at which they will be. */
  readonly #recovering = new Map<string, number>();
  #drainingDomain: string | undefined;

  constructor(world: World, { hostOsdOn }: RookOptions = {}) {
    super(world, "rook-ceph");
    this.#osds = ["0", "1", "2"].map((id) => ({ id, failureDomain: `set1-data-${id}`, portable: true }));
    if (hostOsdOn !== undefined) this.#osds.push({ id: "3", failureDomain: hostOsdOn, portable: false });
  }

  /** Does what Rook's purge job does, once Ceph has moved the OSD's data to the others. */
  async purgeHostOsd(): Promise<void> {
    this.#osds = this.#osds.filter(({ portable }) => portable);
    await this.remove("Deployment", "rook-ceph-osd-3");
    await this.settle();
  }

  protected async install(): Promise<void> {
    await this.deploy([
      MONITORS.map((id) => this.#monitor(id)),
      this.#osds.map((osd) => this.#osd(osd)),
      this.#daemon("mgr", "a", { scratch: true }),
    ]);
  }

  protected async reconcile(): Promise<void> {
    await this.#syncOsdBudgets();
    await this.#syncMonitorBudget();
    await this.#syncHelpers();
  }

  protected isSettled(): boolean {
    const helpers = ["crashcollector", "exporter"].flatMap((type) => this.#podsOf(type));
    return (
      this.#recovering.size === 0 &&
      this.#podsOf("osd").length === this.#osds.length &&
      [OSD_BUDGET, MONITOR_BUDGET].every((name) => this.budget(name)?.spec?.maxUnavailable === 1) &&
      this.#osds.every(({ failureDomain }) => !this.budget(blockingBudgetOf(failureDomain))) &&
      helpers.length === 2 * this.#nodesWithDaemons().size &&
      helpers.every((pod) => this.isUp(pod))
    );
  }

  protected podStopped(pod: Pod, cause: StopCause): void {
    const { name, labels } = pod.metadata;
    if (labels?.app === "rook-ceph-mon" && this.#monitorsDown() > 1) {
      this.harm.push(`The monitors lost their quorum when ${name} ${cause}.`);
    }
    const osd = this.#osds.find(({ id }) => id === labels?.["ceph-osd-id"]);
    if (!osd) return;
    this.#recovering.set(osd.failureDomain, Infinity);
    if (this.#recovering.size > 1) {
      this.harm.push(`The failure domains ${[...this.#recovering.keys()].join(" and ")} were down: ${name} ${cause}.`);
    }
  }

  protected override diskLost(node: string): void {
    const osd = this.#osds.find(({ portable, failureDomain }) => !portable && failureDomain === node);
    if (osd) this.harm.push(`OSD ${osd.id} was lost with the disk of ${node}.`);
  }

  /** Rook makes the new budgets before it deletes the old, so an OSD is under two for a moment. */
  async #syncOsdBudgets(): Promise<void> {
    this.#recover();
    const [unclean] = this.#recovering.keys();
    if (!this.#recovering.has(this.#drainingDomain ?? "")) this.#drainingDomain = unclean;
    const { namespace } = this;
    if (this.#drainingDomain === undefined) {
      const selector = { matchExpressions: [{ key: "app", operator: "In", values: ["rook-ceph-osd"] }] };
      await this.ensure(ownedBy(this.#owner, budget(OSD_BUDGET, { namespace, maxUnavailable: 1, selector })));
    }
    for (const { failureDomain } of this.#osds) {
      const name = blockingBudgetOf(failureDomain);
      const selector = { matchLabels: { [FAILURE_DOMAIN]: failureDomain } };
      if (this.#drainingDomain === undefined || this.#drainingDomain === failureDomain) {
        await this.remove("PodDisruptionBudget", name);
      } else await this.ensure(ownedBy(this.#owner, budget(name, { namespace, maxUnavailable: 0, selector })));
    }
    if (this.#drainingDomain !== undefined) await this.remove("PodDisruptionBudget", OSD_BUDGET);
  }

  #recover(): void {
    for (const [domain, cleanAt] of this.#recovering) {
      if (!this.pods(FAILURE_DOMAIN, domain).some((pod) => this.isUp(pod))) continue;
      if (cleanAt <= Date.now()) this.#recovering.delete(domain);
      else this.#recovering.set(domain, Math.min(cleanAt, Date.now() + RECOVERY_MS));
    }
  }

  /** This budget has no owner, and reads `maxUnavailable: 0` while a monitor is out of the quorum. */
  async #syncMonitorBudget(): Promise<void> {
    const maxUnavailable = Math.max(1 - this.#monitorsDown(), 0);
    if (this.budget(MONITOR_BUDGET)?.spec?.maxUnavailable === maxUnavailable) return;
    const selector = { matchLabels: { app: "rook-ceph-mon" } };
    for (const manifest of budget(MONITOR_BUDGET, { namespace: this.namespace, maxUnavailable, selector })) {
      await this.api.apply(manifest);
    }
  }

  /** Rook ignores a deleted Node, so helpers that are still there by then stay for good. */
  async #syncHelpers(): Promise<void> {
    const busy = this.#nodesWithDaemons();
    for (const { metadata } of this.world.cluster.nodes.list()) {
      const helpers = this.#helpers(metadata.name);
      if (busy.has(metadata.name)) await this.ensure(helpers);
      else for (const helper of helpers) await this.remove("Deployment", helper.metadata.name);
    }
  }

  #podsOf(type: string): Pod[] {
    return this.pods("app", `rook-ceph-${type}`);
  }

  #nodesWithDaemons(): Set<string> {
    const daemons = ["mon", "mgr", "osd"].flatMap((type) => this.#podsOf(type));
    return new Set(daemons.flatMap((pod) => nodeOf(pod) || []));
  }

  #monitorsDown(): number {
    return MONITORS.length - this.#podsOf("mon").filter((pod) => this.isUp(pod)).length;
  }

  #monitor(id: string): Manifest[] {
    const claim = `rook-ceph-mon-${id}`;
    const apart = { labelSelector: { matchLabels: { app: "rook-ceph-mon" } }, topologyKey: HOSTNAME };
    const affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [apart] } };
    const spec = { affinity, priorityClassName: "system-node-critical" };
    return [...volume(claim, { namespace: this.namespace }), ...this.#daemon("mon", id, { claims: [claim], spec })];
  }

  #osd({ id, failureDomain, portable }: Osd): Manifest[] {
    const labels = { "ceph-osd-id": id, [FAILURE_DOMAIN]: failureDomain, portable: String(portable) };
    const spec = { priorityClassName: "system-node-critical" };
    if (!portable) {
      const hostPaths = ["/var/lib/rook", "/dev", "/run/udev"].map((path) => ({ path }));
      return this.#daemon("osd", id, {
        labels,
        hostPaths,
        spec: { ...spec, nodeSelector: { [HOSTNAME]: failureDomain } },
      });
    }
    // This directory holds only the lock files that keep two pods from starting the same OSD.
    const bridge = { path: `/var/lib/rook/rook-ceph/${failureDomain}`, type: "DirectoryOrCreate" };
    const options = {
      labels,
      spec,
      blockClaim: failureDomain,
      hostPaths: [bridge, { path: "/run/udev" }],
      scratch: true,
    };
    return [
      ...volume(failureDomain, { namespace: this.namespace, volumeMode: "Block" }),
      ...this.#daemon("osd", id, options, [bridge]),
    ];
  }

  #helpers(node: string): Manifest[] {
    const options = {
      cpu: "0",
      labels: { [HOSTNAME]: node, node_name: node },
      annotations: { [SERVES_ITS_NODE]: "true", "sandbox/start-ms": "0" },
      spec: { nodeSelector: { [HOSTNAME]: node } },
    };
    return [
      ...this.#daemon("crashcollector", node, { ...options, strategy: { type: "RollingUpdate" } }),
      ...this.#daemon("exporter", node, options),
    ];
  }

  #daemon(type: string, id: string, options: DeploymentOptions, disposable: readonly HostPath[] = []): Manifest[] {
    const paths = [...COMMON_PATHS, ...disposable].map(({ path }) => path).join();
    const matchLabels = { app: `rook-ceph-${type}`, ceph_daemon_id: id };
    const manifests = deployment(`rook-ceph-${type}-${id}`, {
      strategy: { type: "Recreate" },
      ...options,
      namespace: this.namespace,
      selector: { matchLabels },
      labels: { ...matchLabels, ...options.labels },
      annotations: { [DISPOSABLE_PATHS]: paths, "sandbox/start-ms": String(START_MS), ...options.annotations },
      hostPaths: [...COMMON_PATHS, ...(options.hostPaths ?? [])],
    });
    return ownedBy(this.#owner, manifests);
  }
}
