/** The journal is a stored format: a later release must read whatever an earlier one wrote. */
import { z } from "zod";
import { RolloutError } from "../lib/errors.ts";
import { parseStored, storedVersionOf } from "../lib/versioned-json.ts";
import { PACKAGE_NAME } from "../lib/package-name.ts";

export const JOURNAL_VERSION = 1;

const labels = z.record(z.string(), z.string()).readonly();
const names = z.array(z.string()).readonly();
const counts = z.record(z.string(), z.number()).readonly();
const taints = z
  .array(
    z.object({
      key: z.string(),
      value: z.string().optional(),
      effect: z.enum(["NoSchedule", "PreferNoSchedule", "NoExecute"]),
    }),
  )
  .readonly();

const range = z.object({ min: z.number(), max: z.number() });

/** A pool as one config asks for it. Any further field is its driver's: the engine stores it, and never reads it. */
const templateSchema = z.looseObject({
  /** The driver's digest of all that is baked into the servers. */
  hash: z.string(),
  /** As the config spells it, so that a name stays pinned to `imageId`. */
  image: z.string(),
  imageId: z.string(),
  /** The size of one server. A driver without flavors gives any name for it, and 0 for what it does not know. */
  flavor: z.object({ id: z.string(), name: z.string(), vcpus: z.number(), ramMiB: z.number() }),
  size: z.number(),
  /** With one, `size` is what the pool had when its last operation began, and no part of what the config asks. */
  range: range.optional(),
  inPlace: z
    .object({
      method: z.enum(["rebuild", "hook"]),
      version: z.string().optional(),
      versionFrom: z.enum(["osImage", "kernelVersion", "kubeletVersion"]),
    })
    .optional(),
  controlPlane: z.literal(true).optional(),
  nodeLabels: labels,
  taints,
});

const groupTemplateSchema = templateSchema.extend({ group: z.string() });

const removal = z.object({
  serverId: z.string(),
  group: z.string(),
  nodeName: z.string().optional(),
  /** The group's size once the cloud has taken the request up. */
  sizeAfter: z.number(),
});

/** A drained server that is being updated in place, until it is back. `bootId` is its Node's from before. */
const update = z.object({
  serverId: z.string(),
  bootId: z.string().optional(),
  sent: z.literal(true).optional(),
  /** It needs another rebuild, though it shows the right image. */
  again: z.literal(true).optional(),
  /** Its hooks were for another version, and only the restart that they may have ordered is awaited. */
  superseded: z.literal(true).optional(),
});

const host = z.object({ serverId: z.string(), name: z.string(), addresses: names });

const operation = z.object({
  id: z.string(),
  startedAt: z.number(),
  /** Where the pool is heading; absent when that is to no servers at all. */
  target: groupTemplateSchema.optional(),
  /** The generation that it is leaving. */
  previous: z.object({ group: z.string(), imageId: z.string() }).optional(),
  /**
   * Set while going back to `settled`. `from` is what was given up. `cause` and its code, `reason`, are absent if the
   * user asked.
   */
  rollback: z
    .object({ from: templateSchema.optional(), cause: z.string().optional(), reason: z.string().optional() })
    .optional(),
  /** The last run ended on a failure or a deadline, not by being killed. */
  stopped: z.boolean().optional(),
  /** The pool's size when the operation began. */
  startSize: z.number(),
  /** Servers that were there when it began, and so need no proof. */
  established: names,
  /** Slots of the target group that had no server when it began, and have not been asked for again. */
  holes: z.number(),
  /** Workloads that were short of healthy pods when it began, with how many they had. */
  degraded: counts,
  /** Groups that were already being deleted when it began, and are not waited for again. */
  lingering: names.optional(),
  /** Servers of the target group that a shrink has picked. */
  surplus: names,
  /** Servers of the target group that the operator wants swapped. */
  replacing: names.optional(),
  updates: z.array(update).readonly().optional(),
  /** By group: ranges that were somebody else's, and that are lifted for this operation. */
  lifted: z.record(z.string(), range).readonly().optional(),
  /** By group: the minimum size that it had, which a shrink lowers and the end of the operation puts back. */
  minSizes: counts.optional(),
  /** Taints that no config names and that all the pool's nodes had when it began. New nodes get them too. */
  keptTaints: taints.optional(),
  /** The request for servers that is under way, or was when its run ended. `run` is when that run joined. */
  serverRequest: z.object({ group: z.string(), size: z.number(), run: z.number() }).optional(),
  /** Set on closing: the range that the target group is left with. Null is none, and absent is what it has. */
  offer: range.nullable().optional(),
  /** Every label key and taint that a config has asked for since the pool last settled. */
  managed: z.object({ labels: names, taints }),
  /** "opening": the preRollout hooks are due. "closing": only marks, empty groups and the last hooks are left. */
  stage: z.enum(["opening", "moving", "closing"]),
  /** It adds or removes servers, so hooks run. */
  changesServers: z.boolean(),
  /** No pod was evicted after this time. It is moved on in large steps. */
  evictingUntil: z.number().optional(),
  soakingSince: z.number().optional(),
  /** The soak's last hooks have passed. */
  soaked: z.literal(true).optional(),
  /** How far the canary hooks have come. */
  canary: z.enum(["due", "passed"]).optional(),
  /** Set once the canary waits at the approval gate, with the order that stood then. A later `resume` approves. */
  approval: z.object({ afterOrder: z.string(), granted: z.boolean() }).optional(),
  retries: z.number(),
  removals: z.array(removal).readonly(),
  removed: z.number(),
  /** Set on closing. */
  added: z.number().optional(),
});

const summary = z.object({
  outcome: z.enum(["completed", "rolledBack"]),
  startedAt: z.string(),
  seconds: z.number(),
  fromGeneration: z.string().optional(),
  toGeneration: z.string().optional(),
  nodesAdded: z.number(),
  nodesRemoved: z.number(),
  /** By the run that finished it. */
  podsMoved: z.number(),
  cause: z.string().optional(),
});

/** Milliseconds, as the last completed rollout measured them. Each is absent if it saw no such thing. */
const timings = z.object({
  /** From the request for a server until its Node is Ready, and from then until it is proven. */
  bootMs: z.number().optional(),
  proofMs: z.number().optional(),
  /** From the request until the server is gone. */
  removeMs: z.number().optional(),
  /** From a pod's creation until it is Ready, and from its eviction until it is gone. */
  podStartMs: z.number().optional(),
  podStopMs: z.number().optional(),
  /** The same by workload id, for the slowest few hundred. */
  workloads: z.record(z.string(), z.object({ startMs: z.number().optional(), stopMs: z.number().optional() })),
});

const journal = z.object({
  version: z.literal(JOURNAL_VERSION),
  pool: z.string(),
  /** `id` is new each time the pool is created, `name` is its place in a program, and `scope` is its stack. */
  owner: z.object({ id: z.string(), name: z.string(), scope: z.string() }),
  adopted: z.string().optional(),
  /** Frozen when the pool was adopted or created. */
  inherited: z.object({ role: z.string(), volumeSize: z.number().optional(), labels, nodeLabels: labels, taints }),
  /** The groups that this pool owns. */
  generations: z.array(z.object({ group: z.string(), hash: z.string() })).readonly(),
  /** A control plane's servers, by what ties an etcd member to each. */
  hosts: z.array(host).readonly().optional(),
  /** The emptied group that is kept for a quick way back. */
  spare: z.string().optional(),
  /** What the last finished operation left. */
  settled: groupTemplateSchema.optional(),
  operation: operation.optional(),
  last: summary.optional(),
  timings: timings.optional(),
  /** The latest images that were rolled back or stopped for a fault of theirs, the newest last. */
  failures: z
    .array(z.object({ imageId: z.string(), at: z.string(), cause: z.string() }))
    .readonly()
    .optional(),
});

export type Template = Readonly<z.output<typeof templateSchema>>;
export type GroupTemplate = Readonly<z.output<typeof groupTemplateSchema>>;
export type ServerRemoval = Readonly<z.output<typeof removal>>;
export type ControlPlaneHost = Readonly<z.output<typeof host>>;
export type InPlaceUpdate = Readonly<z.output<typeof update>>;
export type Operation = Readonly<z.output<typeof operation>>;
export type OperationSummary = Readonly<z.output<typeof summary>>;
export type Timings = Readonly<z.output<typeof timings>>;
export type Journal = Readonly<z.output<typeof journal>>;
export type PoolOwner = Journal["owner"];

export const serializeJournal = (entry: Journal): string => JSON.stringify(entry);

export function parseJournal(pool: string, text: string): Journal {
  const version = storedVersionOf(text);
  if (version > JOURNAL_VERSION) {
    throw new RolloutError(
      "IncompatibleRelease",
      `The journal of pool ${pool} has format ${version}, and this release reads up to ${JOURNAL_VERSION}. ` +
        `Upgrade ${PACKAGE_NAME}.`,
    );
  }
  const parsed = parseStored(journal, text);
  if (parsed) return parsed;
  throw new RolloutError(
    "StateCorrupted",
    `The journal of pool ${pool} is damaged. Restore ConfigMap kube-system/node-rollout-${pool}, ` +
      "or delete it so that the pool's groups are found again.",
  );
}

export const parseJournals = (texts: ReadonlyMap<string, string>): Map<string, Journal> =>
  new Map([...texts].map(([pool, text]) => [pool, parseJournal(pool, text)]));
