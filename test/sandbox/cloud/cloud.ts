import { randomUUID } from "node:crypto";
import { until } from "../until.ts";
import { ACCOUNTS, CLOUD_NAMES } from "./accounts.ts";
import type { ClusterApi } from "./cluster-api.ts";
import { type ClusterOptions, clusterRows } from "./cluster-rows.ts";
import type { Compute, Faults, Lock } from "./compute.ts";
import type { Addition } from "./extension.ts";
import type { HttpServer } from "./http.ts";
import type { FlavorOptions, ImageOptions, Inventory } from "./inventory.ts";
import type { Orchestration } from "./orchestration.ts";
import type { PythonService } from "./python.ts";
import type { Quota, Usage } from "./quota.ts";

/** A node group as Magnum's database has it, with the servers that exist for it. */
export interface Group {
  readonly uuid: string;
  readonly cluster: string;
  readonly name: string;
  readonly count: number;
  readonly status: string;
  readonly statusReason: string | null;
  readonly imageId: string;
  readonly flavor: string;
  readonly role: string;
  readonly labels: Readonly<Record<string, string>>;
  readonly dockerVolumeSize: number | null;
  readonly minNodeCount: number;
  readonly maxNodeCount: number | null;
  /** Oldest first. */
  readonly serverIds: readonly string[];
}

export interface CloudParts {
  readonly authUrl: string;
  readonly cloudsFile: string;
  readonly tokenLifetimeSeconds: number;
  readonly inventory: Inventory;
  readonly compute: Compute;
  readonly orchestration: Orchestration;
  readonly fronts: HttpServer;
  readonly keystone: PythonService;
  readonly magnum: PythonService | undefined;
  readonly additions: readonly Addition[];
}

const UPGRADE_TIMEOUT_MS = 120_000;
const SERVER_CHANGES = ["poweredOn", "failed", "stopped", "removed"] as const;

/** A running cloud, and what a test can do to it. A `cluster` argument is a name or a uuid. */
export class Cloud {
  /** Logs in as a project member by password. */
  readonly env: { readonly OS_CLIENT_CONFIG_FILE: string; readonly OS_CLOUD: string };
  readonly credentials;
  /** A test may change these faults at any time. */
  readonly faults: Faults;
  /** Stands in for a shell on the servers. See machines.ts. */
  readonly machinesUrl: string;
  readonly compute: Compute;
  readonly #parts: CloudParts;
  #pendingAdvance?: NodeJS.Timeout;

  constructor(parts: CloudParts) {
    this.#parts = parts;
    this.env = { OS_CLIENT_CONFIG_FILE: parts.cloudsFile, OS_CLOUD: CLOUD_NAMES.password };
    this.credentials = {
      authUrl: parts.authUrl,
      region: ACCOUNTS.region,
      domainName: "Default",
      ...ACCOUNTS.member,
      applicationCredential: { ...ACCOUNTS.applicationCredential, cloud: CLOUD_NAMES.applicationCredential },
    };
    this.machinesUrl = `${parts.fronts.url}/machines`;
    this.compute = parts.compute;
    this.faults = parts.compute.faults;
    for (const change of SERVER_CHANGES) parts.compute.servers.on(change, this.#advanceSoon);
  }

  get clusterApi(): ClusterApi {
    return this.#parts.orchestration.clusterApi;
  }

  get quota(): Quota {
    return this.#parts.compute.quota;
  }

  set quota(quota: Quota) {
    this.#parts.compute.quota = quota;
    this.#advanceSoon();
  }

  /** What counts against the quota now. */
  get usage(): Usage {
    return this.#parts.compute.usage();
  }

  /** Each group's new servers are spread evenly over these. */
  get zones(): readonly string[] {
    return this.#parts.compute.zones;
  }

  set zones(zones: readonly string[]) {
    if (zones.length === 0) throw new Error("A cloud needs at least one zone.");
    this.#parts.compute.zones = zones;
  }

  /** Makes Nova page its server lists early. */
  setServerPageSize(size: number): void {
    this.#parts.compute.pageSize = size;
  }

  /** Returns the image's id. */
  addImage(options: ImageOptions): string {
    return this.#parts.inventory.addImage(options);
  }

  /** Returns the flavor's id. */
  addFlavor(options: FlavorOptions): string {
    return this.#parts.inventory.addFlavor(options);
  }

  /** Servers that run the image go on running. */
  deleteImage(nameOrId: string): void {
    this.#parts.inventory.deleteImage(nameOrId);
  }

  deactivateImage(nameOrId: string): void {
    this.#parts.inventory.resolveImage(nameOrId).status = "deactivated";
  }

  deleteFlavor(nameOrId: string): void {
    this.#parts.inventory.deleteFlavor(nameOrId);
  }

  lockServer(id: string, lock: Lock = { by: "owner" }): void {
    this.#setLock(id, lock);
  }

  unlockServer(id: string): void {
    this.#setLock(id, undefined);
    this.#advanceSoon();
  }

  /** Resolves once the cluster's servers are ACTIVE. */
  async createCluster(options: ClusterOptions): Promise<{ uuid: string }> {
    const [compute, magnum] = [this.compute, this.#magnum];
    const uuid = randomUUID();
    compute.seeding.add(uuid);
    try {
      await magnum.control("create_cluster", clusterRows(uuid, options));
    } finally {
      compute.seeding.delete(uuid);
    }
    await until("the cluster's servers", () => compute.serversOf(uuid).every(({ status }) => status !== "BUILD"));
    await magnum.control("complete_cluster", { cluster: uuid });
    return { uuid };
  }

  /**
   * Does what `openstack coe cluster upgrade` does under a Cluster API driver, with a new template that stores `image`
   * as it is given. Resolves once every group is complete.
   */
  async upgradeCluster(cluster: string, image: string, kubeTag = "v1.34.3"): Promise<void> {
    await this.#magnum.control("upgrade_cluster", { cluster, image, kube_tag: kubeTag });
    const isComplete = async (): Promise<boolean> =>
      (await this.groups(cluster)).every(({ status }) => status === "UPDATE_COMPLETE");
    await until("the upgrade", isComplete, UPGRADE_TIMEOUT_MS);
  }

  /** Resolves once the cluster and its servers are gone. */
  async deleteCluster(cluster: string): Promise<void> {
    const { compute, orchestration } = this.#parts;
    const uuid = await this.#magnum.control<string>("delete_cluster", { cluster });
    orchestration.forget(uuid);
    for (const { id } of compute.serversOf(uuid)) compute.servers.remove(id, 0);
    await until("the cluster's servers to go", () => compute.serversOf(uuid).length === 0);
  }

  /** After an `*_IN_PROGRESS` status, no status of the cluster or its groups changes until another is set. */
  setClusterStatus(cluster: string, status: string): Promise<void> {
    return this.#magnum.control("set_cluster_status", { cluster, status });
  }

  async groups(cluster: string): Promise<Group[]> {
    const { compute } = this.#parts;
    const rows = await this.#magnum.control<Omit<Group, "serverIds">[]>("list_groups", { cluster });
    return rows.map((row) => ({ ...row, serverIds: compute.serversOf(row.cluster, row.name).map(({ id }) => id) }));
  }

  /** Makes Magnum advertise and accept no microversion above this one, such as "1.9". */
  capMagnumVersion(version: string): Promise<void> {
    return this.#magnum.control("cap_version", { version });
  }

  /** Applies to tokens issued from now on. */
  setTokenLifetime(seconds: number): Promise<void> {
    return this.#parts.keystone.control("set_token_lifetime", { seconds });
  }

  /** Returns to the state just after the start. Servers vanish without events, so reset their listeners too. */
  async reset(): Promise<void> {
    const { compute, inventory, magnum, orchestration, tokenLifetimeSeconds } = this.#parts;
    await Promise.all(this.#parts.additions.map(async (addition) => addition.reset?.()));
    await Promise.all([magnum?.control("reset"), this.setTokenLifetime(tokenLifetimeSeconds)]);
    orchestration.forget();
    compute.servers.clear();
    compute.reset();
    inventory.reset();
  }

  async stop(): Promise<void> {
    const { compute, fronts, keystone, magnum } = this.#parts;
    for (const change of SERVER_CHANGES) compute.servers.off(change, this.#advanceSoon);
    clearTimeout(this.#pendingAdvance);
    await Promise.all([magnum, keystone, fronts, ...this.#parts.additions].map(async (part) => part?.stop?.()));
  }

  #setLock(id: string, lock: Lock | undefined): void {
    const server = this.compute.servers.get(id);
    if (!server) throw new Error(`There is no server ${id}.`);
    this.compute.setLock(server, lock);
  }

  get #magnum(): PythonService {
    if (!this.#parts.magnum) throw new Error("This sandbox was started without Magnum.");
    return this.#parts.magnum;
  }

  /** The sandbox's Magnum syncs its clusters' statuses only on request, so an idle cloud costs no CPU. */
  readonly #advanceSoon = (): void => {
    this.#pendingAdvance ??= setTimeout(() => {
      this.#pendingAdvance = undefined;
      this.#parts.orchestration.advance();
      // This fails only once Magnum has stopped, which its next caller will find out.
      this.#parts.magnum?.control("sync").catch(() => undefined);
    }, 10);
  };
}
