/** Reads a cluster's status, again and again if need be. It writes nothing. */
import type { KubernetesConnection } from "../../clients/kubernetes/index.ts";
import { RolloutError } from "../../lib/errors.ts";
import { parseJournals, type PoolOwner, serializeJournal } from "../../engine/journal.ts";
import { nodeStateOf } from "../../engine/model/node-state.ts";
import type { CloudView } from "../../engine/model/cloud.ts";
import type { Node } from "../../engine/model/cluster.ts";
import { isFinished, isNodeBound } from "../../engine/model/pods.ts";
import { type ParkedController, parkedControllersOf } from "../../engine/model/parking.ts";
import type { ClusterPort } from "../../engine/ports.ts";
import { withReason } from "../../reports/problem.ts";
import type { ConnectionConfig } from "../connection/adapters.ts";
import { adapters } from "../connection/real-adapters.ts";
import { connectWithoutLock, readRunRecords } from "../control/run-records.ts";
import { isWrongClusterError } from "../errors.ts";
import { type ClusterStatus, statusOf } from "./cluster-status.ts";
import { type NodesAndJournals, ClusterReader } from "../connection/cluster-reader.ts";

/** Counting takes a list of all pods, which is too much to ask of a larger cluster every few seconds. */
const MAX_NODES_FOR_POD_COUNT = 100;

async function countPodsLeft(cluster: ClusterPort, nodes: readonly Node[]): Promise<Map<string, number>> {
  const draining = nodes.filter((node) => nodeStateOf(node)?.step === "draining").map(({ name }) => name);
  const readings = nodes.length <= MAX_NODES_FOR_POD_COUNT ? await cluster.readNodes(draining) : [];
  return new Map(
    [...readings].map(([name, { pods }]) => [name, pods.filter((pod) => !isFinished(pod) && !isNodeBound(pod)).length]),
  );
}

export class StatusReader {
  readonly #connectionConfig: ConnectionConfig;
  readonly #signal: AbortSignal;
  #reader: ClusterReader;
  #kubernetes: KubernetesConnection | undefined;
  #parked: readonly ParkedController[] | undefined;

  constructor(connectionConfig: ConnectionConfig, signal: AbortSignal) {
    this.#connectionConfig = connectionConfig;
    this.#signal = signal;
    this.#reader = new ClusterReader(adapters, connectionConfig, signal);
  }

  /** Rejects if Kubernetes is out of reach. If only the cloud is, the status says what is missing. */
  async read(): Promise<ClusterStatus> {
    const kubernetes = (this.#kubernetes ??= await connectWithoutLock(this.#connectionConfig, this.#signal));
    const records = await readRunRecords(kubernetes);
    const nodes = await kubernetes.cluster.listNodes();
    const journals = new Map([...records.journals].map(([pool, journal]) => [pool, serializeJournal(journal)]));
    const { cloud, driver, gaps } = await this.#readCloud({ nodes, journals });
    const podsOn = await countPodsLeft(kubernetes.cluster, nodes);
    const status = statusOf(this.#connectionConfig.access.cluster, {
      ...records,
      nodes,
      podsLeftByNode: podsOn,
      cloud,
      now: this.#reader.now(),
    });
    // Finding the controllers takes a list of all Deployments, so `--watch` does not repeat it for an idle cluster.
    if (this.#parked?.length !== 0 || status.pools.some(({ state }) => state !== "settled")) {
      this.#parked = parkedControllersOf(await kubernetes.controllers.list());
    }
    const nameOf = async (id: string | undefined, recorded: string | undefined): Promise<string | undefined> =>
      recorded ?? (id && cloud ? this.#imageName(id, driver) : undefined);
    const oldImages = await Promise.all(
      status.oldImages.map(async (image) => ({ ...image, name: await nameOf(image.id, image.name) })),
    );
    const pools = await Promise.all(
      status.pools.map(async (pool) => ({
        ...pool,
        imageName: await nameOf(pool.imageId, pool.imageName),
        previousImageName: await nameOf(pool.previousImageId, pool.previousImageName),
      })),
    );
    return { ...status, pools, parked: this.#parked, gaps, oldImages };
  }

  async close(): Promise<void> {
    await Promise.all([this.#reader.close(), this.#kubernetes?.close()]);
  }

  async #readCloud(contents: NodesAndJournals): Promise<{ cloud?: CloudView; driver?: string; gaps: string[] }> {
    try {
      const cluster = await this.#reader.locate(this.#connectionConfig.access.cluster);
      return { cloud: await this.#reader.readCloudView(cluster, contents), driver: cluster.driver, gaps: [] };
    } catch (error) {
      if (isWrongClusterError(error) || !(error instanceof RolloutError)) throw error;
      // A reader caches a failed login, so the next read needs a new one.
      await this.#reader.close();
      this.#reader = new ClusterReader(adapters, this.#connectionConfig, this.#signal);
      const message = `Servers and images are left out, as the cloud cannot be read: ${error.message}`;
      return { gaps: [withReason(message, error.reason)] };
    }
  }

  async #imageName(id: string, driver: string | undefined): Promise<string | undefined> {
    const session = await this.#reader.session(driver);
    return (await session.image(id).catch(() => undefined))?.name;
  }
}

/** Resolves to the owner of each pool, by the pool's name. */
export async function readOwners(
  connectionConfig: ConnectionConfig,
  signal: AbortSignal,
): Promise<Map<string, PoolOwner>> {
  const kubernetes = await connectWithoutLock(connectionConfig, signal);
  try {
    const journals = parseJournals(await kubernetes.journal.readAll());
    return new Map([...journals].map(([pool, { owner }]) => [pool, owner]));
  } finally {
    await kubernetes.close();
  }
}
