/** Judges etcd's quorum by writing to it, and by counting the members that run. It never asks the product. */
import { setTimeout as delay } from "node:timers/promises";
import { addressOf, type EtcdClient, type Listed } from "./client.ts";

const PAUSE_MS = 150;
/** An election takes a few seconds at most, even on a busy machine. */
const OUTAGE_MS = 15_000;

export interface EtcdRecord {
  readonly writes: number;
  /** The longest time between two writes that etcd accepted. */
  readonly longestGapMs: number;
  /** A sentence for each time that the quorum was lost. */
  readonly losses: readonly string[];
  /** Each list of members that was seen, by name, sorted. One that has not started is "unstarted". */
  readonly lists: readonly (readonly string[])[];
}

export class Watcher {
  readonly #client: EtcdClient;
  readonly #running: () => string[];
  readonly #losses = new Set<string>();
  readonly #lists: string[][] = [];
  readonly #stopping = new AbortController();
  readonly #watching: Promise<void>;
  #members: readonly Listed[] = [];
  #writes = 0;
  #longestGapMs = 0;
  #lastWriteAt = Date.now();
  #rounds = 0;

  /** `running` gives the addresses at which an etcd runs. */
  constructor(client: EtcdClient, running: () => string[]) {
    this.#client = client;
    this.#running = running;
    this.#watching = this.#watch();
  }

  /** Call this whenever a member dies, so that a loss of quorum between two polls is not missed. */
  count(): void {
    const running = this.#running();
    const alive = this.#members.filter((member) => running.includes(addressOf(member))).length;
    const all = this.#members.length;
    if (all > 0 && 2 * alive <= all) this.#losses.add(`Only ${alive} of etcd's ${all} members ran.`);
  }

  /** Polls once more, and then returns the record. */
  async record(): Promise<EtcdRecord> {
    for (const last = this.#rounds + 2; this.#rounds < last && !this.#stopping.signal.aborted;) await delay(20);
    const longestGapMs = Math.max(this.#longestGapMs, Date.now() - this.#lastWriteAt);
    const outage = longestGapMs > OUTAGE_MS ? [`etcd accepted no write for ${longestGapMs} ms.`] : [];
    return { writes: this.#writes, longestGapMs, losses: [...this.#losses, ...outage], lists: [...this.#lists] };
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    await this.#watching;
  }

  async #watch(): Promise<void> {
    while (!this.#stopping.signal.aborted) {
      const writer = await this.#write();
      // A member that has just applied a write has applied every change of the list before it.
      const members = await this.#client.members(writer === undefined ? this.#running() : [writer]);
      if (members) this.#note(members);
      this.count();
      this.#rounds++;
      await delay(PAUSE_MS);
    }
  }

  /** Returns the address of the member that accepted the write. */
  async #write(): Promise<string | undefined> {
    for (const address of this.#running()) {
      if (!(await this.#client.call([address], "kv/put", { key: btoa("pulse"), value: btoa("1") }))) continue;
      this.#longestGapMs = Math.max(this.#longestGapMs, Date.now() - this.#lastWriteAt);
      this.#lastWriteAt = Date.now();
      this.#writes++;
      return address;
    }
    return undefined;
  }

  #note(members: readonly Listed[]): void {
    this.#members = members;
    const names = members.map(({ name }) => name ?? "unstarted").sort();
    if (names.join() !== this.#lists.at(-1)?.join()) this.#lists.push(names);
  }
}
