import type { BasePoolSpec } from "../../config/schema/base-pool.ts";
import type { Cluster, DriverPool, DriverSession, Login, PoolChange, PreparedPool } from "../../drivers/plugin.ts";
import { driverChangeError, type DriverRegistry } from "../../drivers/registry.ts";
import type { Template } from "../../engine/journal.ts";
import type { CloudView } from "../../engine/model/cloud.ts";
import type { Node } from "../../engine/model/cluster.ts";
import { hasNewRevisionInPlace } from "../../engine/model/in-place.ts";
import { upkeepOf } from "../../engine/model/node-upkeep.ts";
import { ConfigError } from "../../lib/errors.ts";
import type { ApplyRequest } from "../requests.ts";
import type { Adapters, ConnectionConfig } from "./adapters.ts";
import { Connections } from "./connections.ts";
import { driverPoolOf, journaledPools, mergeViews, poolsOfDriver } from "./driver-pools.ts";
import { withEquivalentTemplate } from "../../engine/model/effective-journal.ts";
import { findRespelling } from "./respelling.ts";

export interface NodesAndJournals {
  readonly nodes: readonly Node[];
  /** Maps each pool to its journal's text. */
  readonly journals: ReadonlyMap<string, string>;
}

type PoolChangeRequest = Pick<ApplyRequest, "spec" | "previous" | "replace"> & { readonly template: Template };

/**
 * Reads a cluster and its drivers ahead of a run. Each thing is read once, however many pools ask. A method that takes a
 * driver's name uses the default driver without one.
 */
export class ClusterReader {
  readonly drivers: DriverRegistry;
  readonly now: () => number;
  readonly #connections: Connections;
  #nodesAndJournals: Promise<NodesAndJournals> | undefined;
  #journaledPools: Promise<DriverPool[]> | undefined;

  constructor(adapters: Adapters, connectionConfig: ConnectionConfig, signal: AbortSignal) {
    this.drivers = adapters.drivers;
    this.now = () => adapters.clock.now();
    this.#connections = new Connections(adapters, connectionConfig, signal);
  }

  session(driver?: string): Promise<DriverSession> {
    return this.#connections.driver(driver);
  }

  async login(driver?: string): Promise<Login> {
    return (await this.session(driver)).login();
  }

  async findCluster(reference: string, driver = this.drivers.default.name): Promise<Cluster | undefined> {
    return (await this.session(driver)).findCluster(reference, await this.#poolsNamingCluster(driver));
  }

  async requireCluster(reference: string, driver = this.drivers.default.name): Promise<Cluster> {
    return (await this.session(driver)).requireCluster(reference, await this.#poolsNamingCluster(driver));
  }

  /** Like `requireCluster`, but a driver that recognizes the cluster from its name or its journals goes first. */
  async locate(reference: string, fallbackDriver?: string): Promise<Cluster> {
    const pools = await this.journaledPools();
    const owner = this.drivers.all.find((driver) => driver.ownsCluster?.(reference, poolsOfDriver(driver.name, pools)));
    const driver =
      owner?.name ?? fallbackDriver ?? this.drivers.recognizing(reference, await this.#nodesIfReachable())?.name;
    return this.requireCluster(reference, driver);
  }

  /** Reads the cluster that the kubeconfig leads to, without checking which one it is. */
  nodesAndJournals(): Promise<NodesAndJournals> {
    return (this.#nodesAndJournals ??= this.#connections.kubernetes().then(async ({ cluster, journal }) => {
      const [nodes, journals] = await Promise.all([cluster.listNodes(), journal.readAll()]);
      return { nodes, journals };
    }));
  }

  /** There are none if Kubernetes is out of reach, so that a bad image or cluster is reported beside that error. */
  async journalsIfReachable(): Promise<NodesAndJournals["journals"]> {
    return (await this.nodesAndJournals().catch(() => undefined))?.journals ?? new Map<string, string>();
  }

  journaledPools(): Promise<DriverPool[]> {
    return (this.#journaledPools ??= this.journalsIfReachable().then((texts) => journaledPools(this.drivers, texts)));
  }

  async poolOf(spec: BasePoolSpec): Promise<DriverPool> {
    return driverPoolOf(this.drivers, spec, await this.journalsIfReachable());
  }

  /** Throws a ConfigError if the kubeconfig or the credentials are for another cluster, or not those of `pools`. */
  async cloudView(cluster: Cluster, pools: readonly DriverPool[] = []): Promise<CloudView> {
    const { nodes } = await this.nodesAndJournals();
    return this.#observe(cluster, nodes, [...pools, ...(await this.journaledPools())]);
  }

  /** Like `cloudView`, but reads the cloud afresh for these nodes and journals. */
  readCloudView(cluster: Cluster, { nodes, journals }: NodesAndJournals): Promise<CloudView> {
    return this.#observe(cluster, nodes, journaledPools(this.drivers, journals));
  }

  /** Runs the driver's own checks. Throws a ConfigError with every field error. */
  async preparePool(cluster: Cluster, { spec, template, previous, replace }: PoolChangeRequest): Promise<PreparedPool> {
    const { nodes } = await this.nodesAndJournals();
    const stored = await this.poolOf(spec);
    const selected = this.drivers.ofConfig(spec);
    const recorded = stored.journal ? this.drivers.ofSettings(stored.journal.inherited) : selected;
    if (recorded !== selected) throw new ConfigError([driverChangeError(recorded, selected)]);
    const session = await this.session(stored.driver);
    const { equivalentHash, respelled } = await findRespelling(selected, session, { spec, template }, stored.journal);
    const journal = stored.journal && withEquivalentTemplate(stored.journal, { template, equivalentHash });
    const pool = { ...stored, journal, specs: previous ? [spec, previous] : [spec] };
    const readView = (): Promise<CloudView> => this.cloudView(cluster, [pool]);
    const change = await this.#withUpkeep({ pool, spec, template, nodes, readView });
    const prepared = await session.preflight(cluster, { ...change, replacing: replace?.serverIds ?? change.replacing });
    return { ...prepared, equivalentHash: equivalentHash ?? prepared.equivalentHash, respelled };
  }

  close(): Promise<void> {
    return this.#connections.close();
  }

  async #withUpkeep(change: Omit<PoolChange, "replacing" | "updatesAll">): Promise<PoolChange> {
    const { pool, spec, template, nodes } = change;
    const { journal } = pool;
    const mayNeedUpkeep = journal && (spec.maxNodeAge ?? spec.repairAfter) !== undefined;
    const { toRepair = [], expired = [] } = mayNeedUpkeep
      ? upkeepOf({ journal, cloud: await change.readView(), nodes, now: this.now() }, spec)
      : {};
    return {
      ...change,
      replacing: [...toRepair, ...(spec.inPlace ? [] : expired)].map(({ member }) => member.id),
      updatesAll:
        expired.length > 0 ||
        journal?.operation?.due !== undefined ||
        hasNewRevisionInPlace(template, journal?.settled),
    };
  }

  async #nodesIfReachable(): Promise<readonly Node[]> {
    return (await this.nodesAndJournals().catch(() => undefined))?.nodes ?? [];
  }

  /** A driver that knows its clusters without their journals is spared the wait for Kubernetes. */
  async #poolsNamingCluster(driver: string): Promise<DriverPool[]> {
    return "ownsCluster" in this.drivers.named(driver) ? poolsOfDriver(driver, await this.journaledPools()) : [];
  }

  async #observe(cluster: Cluster, nodes: readonly Node[], pools: readonly DriverPool[]): Promise<CloudView> {
    const observe = async (driver: string): Promise<CloudView> =>
      (await this.session(driver)).observe(cluster, { nodes, pools: poolsOfDriver(driver, pools) });
    const guests = this.drivers.guestsIn(cluster, pools);
    const [first, ...others] = await Promise.all([observe(cluster.driver), ...guests.map(observe)]);
    return mergeViews(first, others);
  }
}
