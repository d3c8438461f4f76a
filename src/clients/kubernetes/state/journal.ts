/** Each pool's journal in a ConfigMap, written by compare-and-swap. */
import { randomUUID } from "node:crypto";
import PQueue from "p-queue";
import { RolloutError } from "../../../lib/errors.ts";
import type { JournalPort } from "../../../engine/ports.ts";
import { CONFIG_MAPS, configMapPath, MANAGED_BY_US } from "./config-maps.ts";
import type { Api } from "../http/client.ts";
import { ignoring, isNotFound, isStale } from "../http/errors.ts";
import { STATE_NAMESPACE } from "../http/paths.ts";
import type { RawConfigMap } from "../api-types.ts";

const PREFIX = "node-rollout-";
const DATA_KEY = "journal.json";
const POOL_LABEL = "node-rollout/journal";
/** New with each write, so that one whose reply was lost can be told from another runner's. */
const WRITE_ANNOTATION = "node-rollout/write";
const MOST_TRIES = 5;

interface Content {
  readonly text: string;
  readonly writeId: string | undefined;
}

interface Version extends Content {
  readonly resourceVersion: string;
}

/** Undefined stands for no ConfigMap. */
interface Knowledge {
  seen: Version | undefined;
  /** What we have sent since, without learning whether it arrived. */
  unconfirmed: (Content | undefined)[];
}

const versionOf = ({ metadata, data }: RawConfigMap): Version => ({
  text: data?.[DATA_KEY] ?? "",
  writeId: metadata.annotations?.[WRITE_ANNOTATION],
  resourceVersion: metadata.resourceVersion,
});

const isSame = (a: Content | undefined, b: Content | undefined): boolean =>
  a?.text === b?.text && a?.writeId === b?.writeId;

const pathOfPool = (pool: string): string => configMapPath(PREFIX + pool);

function journalOf(raw: RawConfigMap): [pool: string, version: Version] | undefined {
  const { name, labels = {} } = raw.metadata;
  const isJournal = name.startsWith(PREFIX) && (POOL_LABEL in labels || DATA_KEY in (raw.data ?? {}));
  return isJournal ? [name.slice(PREFIX.length), versionOf(raw)] : undefined;
}

export class ConfigMapJournal implements JournalPort {
  readonly #api: Api;
  /** One call at a time, so that a slow read cannot put back the version from before a write. */
  readonly #turns = new PQueue({ concurrency: 1 });
  #pools = new Map<string, Knowledge>();

  constructor(api: Api) {
    this.#api = api;
  }

  readAll(): Promise<Map<string, string>> {
    return this.#turns.add(async () => {
      const { items } = await this.#api.list(CONFIG_MAPS, journalOf);
      this.#pools = new Map(items.map(([pool, seen]) => [pool, { seen, unconfirmed: [] }]));
      return new Map(items.map(([pool, { text }]) => [pool, text]));
    });
  }

  write(pool: string, text: string): Promise<void> {
    return this.#turns.add(() => this.#swap(pool, { text, writeId: randomUUID() }));
  }

  remove(pool: string): Promise<void> {
    return this.#turns.add(() => this.#swap(pool, undefined));
  }

  async #swap(pool: string, wanted: Content | undefined): Promise<void> {
    const known = this.#pools.get(pool) ?? { seen: undefined, unconfirmed: [] };
    this.#pools.set(pool, known);
    known.unconfirmed.push(wanted);
    for (let tries = 0; tries < MOST_TRIES; tries++) {
      const now = await this.#send(pool, wanted, known.seen).catch((error: unknown) => {
        if (isStale(error)) return this.#read(pool);
        throw error;
      });
      if (![known.seen, ...known.unconfirmed].some((ours) => isSame(ours, now))) break;
      known.seen = now;
      if (isSame(now, wanted)) {
        known.unconfirmed = [];
        return;
      }
    }
    throw new RolloutError(
      `The journal of pool ${pool} (ConfigMap ${STATE_NAMESPACE}/${PREFIX}${pool}) was changed by another runner ` +
        'or by hand. Let any other run finish, then run "pulumi up" again.',
    );
  }

  /** Returns what is stored afterwards. */
  async #send(pool: string, wanted: Content | undefined, seen: Version | undefined): Promise<Version | undefined> {
    const path = pathOfPool(pool);
    const resourceVersion = seen?.resourceVersion;
    if (!wanted) {
      if (!seen) return this.#read(pool);
      const body = { preconditions: { resourceVersion } };
      await this.#api.send({ method: "DELETE", path, body }).catch(ignoring(isNotFound));
      return undefined;
    }
    const metadata = {
      name: PREFIX + pool,
      resourceVersion,
      labels: { ...MANAGED_BY_US, [POOL_LABEL]: pool },
      annotations: { [WRITE_ANNOTATION]: wanted.writeId },
    };
    const body = { metadata, data: { [DATA_KEY]: wanted.text } };
    const call = seen ? ({ method: "PATCH", path } as const) : ({ method: "POST", path: CONFIG_MAPS } as const);
    return versionOf(await this.#api.send({ ...call, body }));
  }

  async #read(pool: string): Promise<Version | undefined> {
    const raw = await this.#api.get<RawConfigMap>(pathOfPool(pool));
    return raw && versionOf(raw);
  }
}
