/** Reads a cluster's status, again and again if need be. It writes nothing. */
import type { KubernetesConnection } from "../../clients/kubernetes/index.ts";
import { RolloutError } from "../../lib/errors.ts";
import { parseJournals, type PoolOwner, serializeJournal } from "../../engine/journal.ts";
import { markOf } from "../../engine/model/node-state.ts";
import type { CloudView } from "../../engine/model/cloud.ts";
import type { Node } from "../../engine/model/cluster.ts";
import { isFinished, isNodeBound } from "../../engine/model/pods.ts";
import { type Parked, parkedAmong } from "../../engine/model/parking.ts";
import type { ClusterPort } from "../../engine/ports.ts";
import type { Place } from "../connection/adapters.ts";
import { adapters } from "../index.ts";
import { connectOnlooker, readRunRecords } from "../control/run-records.ts";
import { isWrongCluster } from "../../drivers/magnum/identity-checks.ts";
import { type OldImage, type Status, statusOf } from "./cluster-status.ts";
import { type Contents, Survey } from "../connection/cluster-reader.ts";

/** Counting takes a list of all pods, which is too much to ask of a larger cluster every few seconds. */
const MOST_NODES_FOR_PODS = 100;

async function countPodsLeft(cluster: ClusterPort, nodes: readonly Node[]): Promise<Map<string, number>> {
  const draining = nodes.filter((node) => markOf(node)?.step === "draining").map(({ name }) => name);
  const readings = nodes.length <= MOST_NODES_FOR_PODS ? await cluster.readNodes(draining) : [];
  return new Map(
    [...readings].map(([name, { pods }]) => [name, pods.filter((pod) => !isFinished(pod) && !isNodeBound(pod)).length]),
  );
}

export class StatusReader {
  readonly #place: Place;
  readonly #signal: AbortSignal;
  #survey: Survey;
  #kubernetes: KubernetesConnection | undefined;
  #parked: readonly Parked[] | undefined;

  constructor(place: Place, signal: AbortSignal) {
    this.#place = place;
    this.#signal = signal;
    this.#survey = new Survey(adapters, place, signal);
  }

  /** Needs Kubernetes. Without the cloud, it says what is missing. */
  async read(): Promise<Status> {
    const kubernetes = (this.#kubernetes ??= await connectOnlooker(this.#place, this.#signal));
    const records = await readRunRecords(kubernetes);
    const nodes = await kubernetes.cluster.listNodes();
    const journals = new Map([...records.journals].map(([pool, journal]) => [pool, serializeJournal(journal)]));
    const { cloud, gaps } = await this.#readCloud({ nodes, journals });
    const podsOn = await countPodsLeft(kubernetes.cluster, nodes);
    const status = statusOf(this.#place.access.cluster, { ...records, nodes, podsOn, cloud });
    // Finding them takes a list of all Deployments, which a watch spares a cluster that is at rest.
    if (this.#parked?.length !== 0 || status.pools.some(({ state }) => state !== "settled")) {
      this.#parked = parkedAmong(await kubernetes.controllers.list());
    }
    const oldImages = await Promise.all(status.oldImages.map((image) => this.#named(image)));
    return { ...status, parked: this.#parked, gaps, oldImages };
  }

  async close(): Promise<void> {
    await Promise.all([this.#survey.close(), this.#kubernetes?.close()]);
  }

  async #readCloud(contents: Contents): Promise<{ cloud?: CloudView; gaps: string[] }> {
    try {
      const cluster = await this.#survey.locate(this.#place.access.cluster);
      return { cloud: await this.#survey.read(cluster, contents), gaps: [] };
    } catch (error) {
      if (isWrongCluster(error) || !(error instanceof RolloutError)) throw error;
      // A survey remembers a failed login.
      await this.#survey.close();
      this.#survey = new Survey(adapters, this.#place, this.#signal);
      return { gaps: [`Servers and images are left out, as the cloud cannot be read: ${error.message}`] };
    }
  }

  async #named(image: OldImage): Promise<OldImage> {
    return { ...image, name: (await this.#survey.image(image.id).catch(() => undefined))?.name };
  }
}

/** By pool. */
export async function readOwners(place: Place, signal: AbortSignal): Promise<Map<string, PoolOwner>> {
  const kubernetes = await connectOnlooker(place, signal);
  try {
    const journals = parseJournals(await kubernetes.journal.readAll());
    return new Map([...journals].map(([pool, { owner }]) => [pool, owner]));
  } finally {
    await kubernetes.close();
  }
}
