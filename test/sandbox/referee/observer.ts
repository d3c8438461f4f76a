import type { Api } from "../cluster/api.ts";
import { type Cache, revisionOf } from "../cluster/cache.ts";
import { claimsOf, idOf, type Kind, type Pod, type Resource, type Stored } from "../cluster/kinds.ts";
import { nodeNameOf } from "../cluster/node-status.ts";
import type { PowerOff } from "../servers.ts";
import { until } from "../until.ts";
import {
  budgetChange,
  claimChange,
  nodeFacts,
  podFacts,
  serviceChange,
  volumeChange,
  workloadChange,
} from "./facts.ts";
import type { Observations, PowerLossState } from "./judge.ts";
import type { PowerLoss } from "./record.ts";
import type { ServerEvent, ServerFeed, WatchedServer } from "./server-feed.ts";
import type { Change, Entry } from "./timeline.ts";

const LOSSES: Record<PowerOff, PowerLoss> = {
  failure: "server stopped",
  stop: "server stopped",
  reboot: "server rebooted",
  rebuild: "server rebuilt",
  remove: "server removed",
};

/** Records what the API server and the hypervisors report, and judges none of it. */
export class Observer {
  readonly #api: Api;
  readonly #servers: ServerFeed;
  readonly #counts: (server: WatchedServer) => boolean;
  readonly #startedAt = Date.now();
  readonly #initial: Entry[] = [];
  readonly #entries: Entry[] = [];
  readonly #caches: Pick<Cache<Stored>, "catchUp">[] = [];
  readonly #inspections: Promise<PowerLossState>[] = [];
  readonly #log = {
    old: new Set<string>(),
    requestedAtMs: new Map<string, number>(),
    goneAtMs: new Map<string, number>(),
    peak: 0,
  };
  readonly #names = new Set<string>();
  readonly #unsubscribes: (() => void)[] = [];

  constructor(api: Api, servers: ServerFeed, counts: (server: WatchedServer) => boolean) {
    this.#api = api;
    this.#servers = servers;
    this.#counts = counts;
  }

  async start(): Promise<void> {
    await Promise.all([
      this.#follow("Pod", (pod, gone) => ({ kind: "pod", pod: podFacts(pod), gone })),
      this.#follow("Node", (node, gone) => ({ kind: "node", node: nodeFacts(node), gone })),
      this.#follow("Deployment", workloadChange),
      this.#follow("StatefulSet", workloadChange),
      this.#follow("PodDisruptionBudget", budgetChange),
      this.#follow("PersistentVolume", volumeChange),
      this.#follow("PersistentVolumeClaim", claimChange),
      this.#follow("Service", serviceChange),
      this.#follow("Namespace", ({ metadata }, gone) => ({
        kind: "namespace",
        name: metadata.name,
        gone: gone || metadata.deletionTimestamp !== undefined,
      })),
    ]);
    const log = this.#log;
    for (const server of this.#counted()) log.old.add(server.id);
    log.peak = log.old.size;
    const noteNames = ({ id, name, imageId }: WatchedServer): void => void this.#names.add(id).add(name).add(imageId);
    this.#servers.list().forEach(noteNames);
    this.#on("requested", (server) => {
      noteNames(server);
      if (this.#counts(server)) log.requestedAtMs.set(server.id, this.#now());
      log.peak = Math.max(log.peak, this.#counted().length);
    });
    const onPowerOff = (server: WatchedServer, action: PowerOff): void => {
      if (action !== "remove") this.#inspections.push(this.#inspect(server, action, true));
    };
    this.#servers.on("poweredOff", onPowerOff);
    this.#unsubscribes.push(() => this.#servers.off("poweredOff", onPowerOff));
    this.#on("removing", (server) =>
      this.#inspections.push(this.#inspect(server, "remove", server.status === "ACTIVE")),
    );
    this.#on("rebuilding", (server) => {
      if (server.status !== "ACTIVE") this.#inspections.push(this.#inspect(server, "rebuild", false));
    });
    this.#on("removed", (server) => log.goneAtMs.set(server.id, this.#now()));
  }

  async observations(): Promise<Omit<Observations, "orphanedResources">> {
    const endMs = this.#now();
    const inspections = await Promise.all(this.#inspections);
    await Promise.all(this.#caches.map((cache) => cache.catchUp()));
    const livingServers = new Set(this.#servers.list().map(({ id }) => id));
    return {
      initial: this.#initial,
      entries: this.#entries,
      servers: this.#log,
      inspections,
      livingServers,
      names: [...this.#names],
      endMs,
    };
  }

  stop(): void {
    for (const unsubscribe of this.#unsubscribes) unsubscribe();
    void Promise.allSettled(this.#inspections);
  }

  async #follow<K extends Kind>(kind: K, toChange: (object: Resource<K>, gone: boolean) => Change): Promise<void> {
    const cache = await this.#api.watch(kind);
    await cache.catchUp();
    this.#caches.push(cache);
    const noteName = ({ metadata }: Stored): void => {
      if (kind !== "Namespace") this.#names.add(idOf(metadata));
    };
    for (const object of cache.list()) {
      noteName(object);
      this.#initial.push({ ...toChange(object, false), revision: 0, atMs: 0 });
    }
    const unsubscribe = cache.subscribe((object, gone) => {
      noteName(object);
      this.#entries.push({ ...toChange(object, gone), revision: revisionOf(object), atMs: this.#now() });
    });
    this.#unsubscribes.push(unsubscribe);
  }

  #on(event: ServerEvent, listener: (server: WatchedServer) => unknown): void {
    this.#servers.on(event, listener);
    this.#unsubscribes.push(() => this.#servers.off(event, listener));
  }

  /** A watch may still show pods that have left, so a fresh read's revision orders the power loss among its events. */
  async #inspect(server: WatchedServer, action: PowerOff, wasRunning: boolean): Promise<PowerLossState> {
    const [atMs, node, { id: serverId, bootId }] = [this.#now(), nodeNameOf(server), server];
    // Nothing in the cluster changes while its API server is down, so a delayed read gives the same answer.
    const read = () => this.#api.listing("VolumeAttachment").catch(() => undefined);
    const { items: attachments, revision } = await until("the referee to reach the API server", read);
    const [cause, asked] = [LOSSES[action], wasRunning && action !== "failure"];
    const entry: Entry = { kind: "power-off", serverId, bootId, node, cause, asked, revision, atMs };
    this.#entries.push(entry);

    const pods = (await this.#api.watch("Pod")).list();
    const residents = await this.#volumesOf(
      pods.filter((pod) => pod.spec?.nodeName === node && podFacts(pod).resident),
    );
    const volumes = attachments
      .filter(({ spec, status }) => spec.nodeName === node && status?.attached)
      .flatMap(({ spec }) => spec.source.persistentVolumeName ?? [])
      .filter((name) => !residents.includes(name));
    return { serverId, node, atMs, wasRunning, volumes, action, entry };
  }

  async #volumesOf(pods: readonly Pod[]): Promise<string[]> {
    const claims = await Promise.all(pods.flatMap(claimsOf).map((ref) => this.#api.get("PersistentVolumeClaim", ref)));
    return claims.flatMap((claim) => claim?.spec?.volumeName ?? []);
  }

  #counted(): WatchedServer[] {
    return this.#servers.list().filter(this.#counts);
  }

  #now(): number {
    return Date.now() - this.#startedAt;
  }
}
