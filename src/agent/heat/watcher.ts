import PQueue from "p-queue";
import { isBusy, type Stack } from "../../clients/openstack/heat-schemas.ts";
import { messageOf } from "../../lib/errors.ts";
import { alarmFor } from "./timeout-warning.ts";
import { Departures, type Hold, type Look } from "./paused-servers.ts";
import { EventLog, type Waiting } from "./event-log.ts";
import type { HeatState } from "./request.ts";
import { Returns } from "./recovery-tracker.ts";
import type { Roots } from "./root-stacks.ts";
import type { Site } from "./dependencies.ts";

const READINGS_AT_ONCE = 4;

/** Each look starts from what Heat and the ledger say, so a watcher that takes over needs nothing else. */
export class Watcher {
  readonly #site: Site;
  readonly #roots: Roots;
  readonly #departures: Departures;
  readonly #returns: Returns;
  #logs = new Map<string, EventLog>();
  /** How many looks in a row have raised each alarm. */
  #alarms = new Map<string, number>();
  #troubles: string[] = [];
  #counts = { stacks: 0, paused: 0, away: 0, secondsToTimeout: undefined as number | undefined };

  constructor(site: Site, roots: Roots) {
    this.#site = site;
    this.#roots = roots;
    this.#departures = new Departures(site);
    this.#returns = new Returns(site);
  }

  /** Never rejects. */
  async look(): Promise<HeatState> {
    this.#troubles = [];
    await this.#trying(this.#look());
    const { hooksCleared } = this.#departures;
    return { ...this.#counts, draining: this.#site.drains.running, hooksCleared, trouble: this.#troubles[0] };
  }

  async #look(): Promise<void> {
    const { cluster, journal, ledger, drains, clock } = this.#site;
    const { roots, missing } = await this.#roots.list();
    const turns = new Map((await ledger.read()).map((turn) => [turn.node, turn]));
    const found = await this.#readPauses(roots);
    const pauses = found.flatMap((waiting) => waiting.pauses);
    const { awaited, replaced } = await this.#settle(turns, pauses);
    this.#departures.keepOnly(pauses);
    const nodes = pauses.length > 0 ? await cluster.listNodes() : [];
    const journals = pauses.some(({ hook }) => hook === "pre-delete")
      ? await journal.readAll()
      : new Map<string, string>();
    const look = { roots, turns, replaced, nodes, journals };
    const held: [Waiting, string[]][] = [];
    for (const waiting of found) held.push(await this.#serve(waiting, look, awaited));
    this.#warn(held);
    for (const root of roots) await this.#trying(this.#roots.tend(root));
    // Last, since only the first trouble is reported, and this one may last.
    this.#troubles.push(...missing.map((name) => `This project has no stack ${name}. The others are still watched.`));

    const deadlines = held.flatMap(([waiting]) => (waiting.pauses.length > 0 ? waiting.deadline : []));
    this.#counts = {
      stacks: roots.length,
      paused: held.flatMap(([waiting]) => waiting.pauses).length,
      away: [...turns.values()].filter(({ serverId }) => !drains.of(serverId)).length,
      secondsToTimeout: deadlines.length > 0 ? Math.round((Math.min(...deadlines) - clock.now()) / 1000) : undefined,
    };
  }

  async #readPauses(roots: readonly Stack[]): Promise<Waiting[]> {
    const { heat } = this.#site;
    const busy = roots.filter(isBusy).map((root) => ({ root, log: this.#logs.get(root.id) ?? new EventLog(heat) }));
    this.#logs = new Map(busy.map(({ root, log }) => [root.id, log]));
    if (busy.length === 0) return [];
    const busyIds = await heat.busyIds();
    return Promise.all(busy.map(({ root, log }) => log.read(root, busyIds)));
  }

  /** Ends the turns that are over, and returns what the others wait for. */
  async #settle(
    turns: Look["turns"],
    pauses: Waiting["pauses"],
  ): Promise<{ awaited: string[]; replaced: Set<string> }> {
    const paused = new Set(pauses.map(({ physicalId }) => physicalId));
    const awaited: string[] = [];
    const replaced = new Set<string>();
    for (const turn of [...turns.values()].filter(({ serverId }) => !paused.has(serverId))) {
      const hasPauses = pauses.some(({ stack }) => stack.id === turn.stack.id);
      const wait = await this.#returns
        .settle(turn, hasPauses)
        .catch((error: unknown) => ({ for: this.#note(error), isReplaced: false }));
      if (wait === undefined) turns.delete(turn.node);
      else if (wait.isReplaced) replaced.add(turn.node);
      else awaited.push(wait.for);
    }
    return { awaited, replaced };
  }

  /** Returns what stays paused, and what holds it, the most telling first. */
  async #serve(waiting: Waiting, look: Look, awaited: readonly string[]): Promise<[Waiting, string[]]> {
    const departures = this.#departures;
    const passed = await new PQueue({ concurrency: READINGS_AT_ONCE }).addAll(
      waiting.pauses.map((pause) => () => this.#trying(departures.passIfUnchanged(pause, look))),
    );
    const holds = new Map<Waiting["pauses"][number], NonNullable<Hold>>();
    for (const pause of waiting.pauses.filter((_, index) => !passed[index])) {
      const hold = await departures
        .advance(pause, waiting.deadline, look)
        .catch((error: unknown): Hold => ({ kind: "other", text: this.#note(error) }));
      if (hold) holds.set(pause, hold);
    }
    const of = (kind: NonNullable<Hold>["kind"]): string[] =>
      [...holds.values()].filter((hold) => hold.kind === kind).map(({ text }) => text);
    const holders = holds.size > 0 ? [...of("drain"), ...awaited, ...of("other"), ...of("line")] : [];
    return [{ ...waiting, pauses: [...holds.keys()] }, holders];
  }

  /** On the second look, so that what passes by itself is not reported. */
  #warn(held: readonly [Waiting, string[]][]): void {
    const { clock, observer, settings } = this.#site;
    const time = { now: clock.now(), warnBefore: settings.warnBefore };
    const alarms = held.flatMap(([waiting, holders]) => alarmFor(waiting, holders, time) ?? []);
    this.#alarms = new Map(alarms.map(({ key }) => [key, (this.#alarms.get(key) ?? 0) + 1]));
    for (const { key, text } of alarms) if (this.#alarms.get(key) === 2) observer.notice("warning", text);
  }

  /** A fault with one stack or node must not hold up the others. */
  #trying<T>(work: Promise<T>): Promise<T | undefined> {
    return work.catch((error: unknown) => void this.#note(error));
  }

  #note(error: unknown): string {
    this.#troubles.push(messageOf(error));
    return `a fault to pass: ${messageOf(error)}`;
  }
}
