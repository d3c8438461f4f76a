import type { Api } from "../cluster/api.ts";
import { judge } from "./judge.ts";
import { Observer } from "./observer.ts";
import type { RefereeRecord } from "./record.ts";
import type { ServerFeed, WatchedServer } from "./server-feed.ts";

export { formatRecord } from "./format.ts";
export type { RefereeRecord } from "./record.ts";
export { namedAsDown, type Outcome, type Plan, type Report } from "./reports.ts";
export type { ServerFeed, WatchedServer } from "./server-feed.ts";
export { type Limits, violations } from "./violations.ts";

export const isMaster = ({ nodeLabels }: WatchedServer): boolean =>
  "node-role.kubernetes.io/control-plane" in nodeLabels || nodeLabels["magnum.openstack.org/role"] === "master";

/** Keeps an independent account of a rollout, from the API server and the hypervisors alone. */
export class Referee {
  readonly #api: Api;
  readonly #servers: ServerFeed;
  readonly #unattached: () => readonly string[];
  #unattachedAtStart = new Set<string>();
  #observer: Observer | undefined;

  /** `unattached` names the cloud's volumes and ports that no server has. */
  constructor(api: Api, servers: ServerFeed, unattached: () => readonly string[] = () => []) {
    this.#unattached = unattached;
    this.#api = api;
    this.#servers = servers;
  }

  /** Begins a new record. `counts` picks the servers for the server and node figures: by default, all but masters. */
  async start(counts = (server: WatchedServer): boolean => !isMaster(server)): Promise<void> {
    this.stop();
    this.#unattachedAtStart = new Set(this.#unattached());
    this.#observer = new Observer(this.#api, this.#servers, counts);
    await this.#observer.start();
  }

  /** All that has happened since the start. The referee goes on watching. */
  async record(): Promise<RefereeRecord> {
    if (!this.#observer) throw new Error("The referee has no record: call start() first.");
    const observations = await this.#observer.observations();
    return judge({
      ...observations,
      orphanedResources: this.#unattached().filter((name) => !this.#unattachedAtStart.has(name)),
    });
  }

  stop(): void {
    this.#observer?.stop();
    this.#observer = undefined;
  }
}
