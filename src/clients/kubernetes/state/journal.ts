/** Keeps each pool's journal in a ConfigMap, which is written by compare-and-swap. */
import { randomUUID } from "node:crypto";
import PQueue from "p-queue";
import { RolloutError } from "../../../lib/errors.ts";
import type { JournalPort } from "../../../engine/ports.ts";
import { CONFIG_MAPS_PATH, MANAGED_BY_LABELS, stateConfigMap } from "./config-maps.ts";
import { packJournal, unpackJournal } from "./packed-journal.ts";
import type { KubeClient } from "../http/client.ts";
import { ignoring, isNotFound, isConflictOrNotFound } from "../http/errors.ts";
import { STATE_NAMESPACE } from "../../../lib/state-namespace.ts";
import type { RawConfigMap } from "../api-types.ts";

const PREFIX = "node-rollout-";
const DATA_KEY = "journal.json";
const POOL_LABEL = "node-rollout/journal";
/**
 * Each write sets a new id here, so that our own write whose reply was lost can be told from another runner's write.
 */
const WRITE_ANNOTATION = "node-rollout/write";
const MAX_TRIES = 5;

interface JournalContent {
  readonly text: string;
  readonly writeId: string | undefined;
}

interface JournalWrite extends JournalContent {
  readonly writeId: string;
}

interface StoredJournal extends JournalContent {
  readonly resourceVersion: string;
}

/** In both fields, undefined means that the ConfigMap does not exist. */
interface JournalCacheEntry {
  seen: StoredJournal | undefined;
  /** These writes were sent after `seen`, and no reply has said whether they arrived. */
  unconfirmed: (JournalContent | undefined)[];
}

const versionOf = ({ metadata, data }: RawConfigMap): StoredJournal => ({
  text: unpackJournal(data?.[DATA_KEY] ?? ""),
  writeId: metadata.annotations?.[WRITE_ANNOTATION],
  resourceVersion: metadata.resourceVersion,
});

const isSame = (a: JournalContent | undefined, b: JournalContent | undefined): boolean =>
  a?.text === b?.text && a?.writeId === b?.writeId;

function journalOf(raw: RawConfigMap): [pool: string, version: StoredJournal] | undefined {
  const { name, labels = {} } = raw.metadata;
  const isJournal = name.startsWith(PREFIX) && (POOL_LABEL in labels || DATA_KEY in (raw.data ?? {}));
  return isJournal ? [name.slice(PREFIX.length), versionOf(raw)] : undefined;
}

export class ConfigMapJournal implements JournalPort {
  readonly #api: KubeClient;
  /** Calls run one at a time, so that a slow read cannot replace the cached version with one from before a write. */
  readonly #queue = new PQueue({ concurrency: 1 });
  #pools = new Map<string, JournalCacheEntry>();

  constructor(api: KubeClient) {
    this.#api = api;
  }

  readAll(): Promise<Map<string, string>> {
    return this.#queue.add(async () => {
      const { items } = await this.#api.list(CONFIG_MAPS_PATH, journalOf);
      this.#pools = new Map(items.map(([pool, seen]) => [pool, { seen, unconfirmed: [] }]));
      return new Map(items.map(([pool, { text }]) => [pool, text]));
    });
  }

  write(pool: string, text: string): Promise<void> {
    return this.#queue.add(() => this.#compareAndSwap(pool, { text, writeId: randomUUID() }));
  }

  remove(pool: string): Promise<void> {
    return this.#queue.add(() => this.#compareAndSwap(pool, undefined));
  }

  async #compareAndSwap(pool: string, wanted: JournalWrite | undefined): Promise<void> {
    const known = this.#pools.get(pool) ?? { seen: undefined, unconfirmed: [] };
    this.#pools.set(pool, known);
    known.unconfirmed.push(wanted);
    for (let tries = 0; tries < MAX_TRIES; tries++) {
      const now = await this.#send(pool, wanted, known.seen).catch((error: unknown) => {
        if (isConflictOrNotFound(error)) return this.#read(pool);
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
      "ConcurrentChange",
      `The journal of pool ${pool} (ConfigMap ${STATE_NAMESPACE}/${PREFIX}${pool}) was changed by another runner ` +
        "or by hand. Let any other run finish.",
      { next: "rerun" },
    );
  }

  /** Returns what is stored afterwards. */
  async #send(
    pool: string,
    wanted: JournalWrite | undefined,
    seen: StoredJournal | undefined,
  ): Promise<StoredJournal | undefined> {
    const configMap = stateConfigMap(this.#api, PREFIX + pool);
    const resourceVersion = seen?.resourceVersion;
    if (!wanted) {
      if (!seen) return this.#read(pool);
      await configMap.delete({ preconditions: { resourceVersion } }).catch(ignoring(isNotFound));
      return undefined;
    }
    const metadata = {
      name: PREFIX + pool,
      resourceVersion,
      labels: { ...MANAGED_BY_LABELS, [POOL_LABEL]: pool },
      annotations: { [WRITE_ANNOTATION]: wanted.writeId },
    };
    const body = { metadata, data: { [DATA_KEY]: packJournal(wanted.text) } };
    return versionOf(await (seen ? configMap.patch(body) : configMap.create(body)));
  }

  async #read(pool: string): Promise<StoredJournal | undefined> {
    const raw = await stateConfigMap(this.#api, PREFIX + pool).read();
    return raw && versionOf(raw);
  }
}
