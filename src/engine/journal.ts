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
  /** The driver's hash of everything that is fixed when a server is created. */
  hash: z.string(),
  /** The image as the config spells it, so that a name stays pinned to `imageId`. */
  image: z.string(),
  imageId: z.string(),
  /** The image's name in its cloud, which outlives the image. */
  imageName: z.string().optional(),
  /** The digests of the image's bytes, each as `algorithm:value`. Copies in two clouds have one in common. */
  imageChecksums: names.optional(),
  /** The size of one server. A driver without flavors gives any name for it, and 0 for what it does not know. */
  flavor: z.object({ id: z.string(), name: z.string(), vcpus: z.number(), ramMiB: z.number() }),
  revision: z.string().optional(),
  size: z.number(),
  /**
   * If there is a range, `size` is the pool's size when its last operation began, and does not come from the config.
   */
  range: range.optional(),
  inPlace: z
    .object({
      method: z.enum(["rebuild", "hook", "reboot"]),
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
  /** The group's size once the cloud has accepted the request. */
  sizeAfter: z.number(),
});

/**
 * A drained server that is being updated in place and has not come back yet. `bootId` is its Node's boot id from before
 * the update.
 */
const update = z.object({
  serverId: z.string(),
  bootId: z.string().optional(),
  sent: z.literal(true).optional(),
  /** The server needs another rebuild, although it reports the right image. */
  again: z.literal(true).optional(),
  /**
   * The server's hooks ran for another version, so the engine only waits for the restart that they may have requested.
   */
  superseded: z.literal(true).optional(),
});

const host = z.object({ serverId: z.string(), name: z.string(), addresses: names });

const people = {
  /** The runners that worked on the rollout: the first one, and the latest few. */
  by: names,
  approvedBy: z.string().optional(),
  abortedBy: z.string().optional(),
};

/** What the history will say of the rollout under way. Unlike the operation's id, `id` outlasts a rollback. */
const openRecord = z.object({
  id: z.string(),
  startedAt: z.number(),
  from: templateSchema.optional(),
  ...people,
  runs: z.number(),
  /** The pods that all runs had moved by `countedAt`, and those of them that were moved before the latest run. */
  podsMoved: z.number(),
  podsMovedBefore: z.number(),
  countedAt: z.number().optional(),
  /** This many of the operation's removals belong to a rollout that this one superseded. */
  removedBefore: z.number(),
  /** Why the rollback began. The operation forgets that once the config asks for the rollback too. */
  failure: z.object({ cause: z.string().optional(), reason: z.string().optional() }).optional(),
});

const operation = z.object({
  id: z.string(),
  startedAt: z.number(),
  record: openRecord.optional(),
  /** The template that the pool is moving to. It is absent if the pool is to have no servers. */
  target: groupTemplateSchema.optional(),
  /** The generation that the pool is leaving. */
  previous: z.object({ group: z.string(), imageId: z.string() }).optional(),
  /**
   * This is set during a rollback to `settled`. `from` is the template that was abandoned. `cause` and its code,
   * `reason`, are absent if the user asked for the rollback.
   */
  rollback: z
    .object({ from: templateSchema.optional(), cause: z.string().optional(), reason: z.string().optional() })
    .optional(),
  /** The last run ended on a failure or a deadline, not by being killed. */
  stopped: z.boolean().optional(),
  /** The pool's size when the operation began. */
  startSize: z.number(),
  /** These servers existed when the operation began, so they need not pass the checks for new nodes. */
  established: names,
  /**
   * The number of slots in the target group that had no server when the operation began, and have not been requested
   * again.
   */
  holes: z.number(),
  /** By workload that lacked healthy pods when the operation began, the number that it had. */
  degraded: counts,
  /** By workload, how many of its pods the scheduler had found no node for when the operation began. */
  unschedulable: counts.optional(),
  /** These groups were already being deleted when the operation began, and are not waited for again. */
  lingering: names.optional(),
  /** The servers of the target group that a scale-down has chosen to remove. */
  surplus: names,
  /** These servers are swapped, because the operator named them, or because they are too old or down. */
  replacing: names.optional(),
  /** Those of `replacing` that had been down for `repairAfter`, and so may be powered off. */
  repairing: names.optional(),
  /** The driver cannot swap single servers, so the whole group gives way to another of the same template. */
  replacesGroup: z.literal(true).optional(),
  /** These servers have yet to be updated in place, although they may report the wanted image or version. */
  due: names.optional(),
  updates: z.array(update).readonly().optional(),
  /** By group, an autoscaling range that somebody else set and that is removed during this operation. */
  lifted: z.record(z.string(), range).readonly().optional(),
  /** By group, its original minimum size. A scale-down lowers the minimum, and the end of the operation restores it. */
  minSizes: counts.optional(),
  /**
   * All the pool's nodes had these taints when the operation began, although no config names them. New nodes get them
   * too.
   */
  keptTaints: taints.optional(),
  /** The request for servers that is under way, or was when its run ended. `run` is when that run joined. */
  serverRequest: z.object({ group: z.string(), size: z.number(), run: z.number() }).optional(),
  /**
   * The range that the target group is left with, which is set in the "closing" stage. Null means no range, and an
   * absent value leaves the range as it is.
   */
  offer: range.nullable().optional(),
  /** Every label key and taint that a config has asked for since the pool's last finished operation. */
  managed: z.object({ labels: names, taints }),
  /**
   * In "opening" the preRollout hooks are due. In "closing" all that remains is to remove state annotations and empty
   * groups, and to run the last hooks.
   */
  stage: z.enum(["opening", "moving", "closing"]),
  /** The operation adds or removes servers, so hooks run. */
  changesServers: z.boolean(),
  /** No pod was evicted after this time. It is advanced in large steps, to save writes of the journal. */
  evictingUntil: z.number().optional(),
  soakingSince: z.number().optional(),
  /** The soak's last hooks have passed. */
  soaked: z.literal(true).optional(),
  /** With `byZone`, the zone whose turn it is. `emptiedAt` is when its last pod had recovered elsewhere. */
  zone: z.object({ name: z.string(), emptiedAt: z.number().optional() }).optional(),
  /** Whether the canary hooks are still due or have passed. */
  canary: z.enum(["due", "passed"]).optional(),
  /**
   * This is set once the canary waits at the approval gate. `afterOrder` identifies the control command that was in
   * force then, and a later `resume` approves.
   */
  approval: z.object({ afterOrder: z.string(), granted: z.boolean() }).optional(),
  retries: z.number(),
  removals: z.array(removal).readonly(),
  removed: z.number(),
  /** How many of the `removed` servers were not `established`. */
  removedNew: z.number().optional(),
  /** The number of nodes that were added, which is set in the "closing" stage. */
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
  podsMoved: z.number(),
  runs: z.number().optional(),
  cause: z.string().optional(),
});

/**
 * Durations in milliseconds, as the last completed rollout measured them. Each is absent if that rollout had nothing to
 * measure.
 */
const timings = z.object({
  /**
   * The time from the request for a server until its Node is Ready, and from then until the Node has passed its checks.
   */
  bootMs: z.number().optional(),
  proofMs: z.number().optional(),
  /** The time from the request to remove a server until it is gone. */
  removeMs: z.number().optional(),
  /** The time from a pod's creation until it is Ready, and from its eviction until it is gone. */
  podStartMs: z.number().optional(),
  podStopMs: z.number().optional(),
  /** The same two times by workload id, for the slowest few hundred workloads. */
  workloads: z.record(z.string(), z.object({ startMs: z.number().optional(), stopMs: z.number().optional() })),
});

/** One rollout that has ended. Its times are in ISO 8601. */
const rolloutRecord = z.object({
  id: z.string(),
  startedAt: z.string(),
  endedAt: z.string(),
  /** A rollout is "superseded" if the config asked for a third generation before it had ended. */
  outcome: z.enum(["completed", "rolledBack", "superseded"]),
  from: templateSchema.optional(),
  /** What the rollout set out to reach, even if it was rolled back. */
  to: templateSchema.optional(),
  /** Why it was rolled back. `reason` is a reason code. Both are absent if the user asked for that. */
  cause: z.string().optional(),
  reason: z.string().optional(),
  ...people,
  by: people.by.optional(),
  runs: z.number().optional(),
  podsMoved: z.number().optional(),
  /** The new nodes that the pool kept. This is absent if the rollout never came to its end. */
  nodesAdded: z.number().optional(),
  nodesRemoved: z.number().optional(),
});

/** What a run was waiting for when it returned. `reason` is a reason code. */
const hold = z.object({
  reason: z.string(),
  waitingFor: z.string(),
  /** When the wait ends by itself, in ISO 8601. A wait for a person has no such time. */
  until: z.string().optional(),
  /** These pools wait for this one, and do not begin while it is held. */
  dependents: names,
});

const journal = z.object({
  version: z.literal(JOURNAL_VERSION),
  pool: z.string(),
  /**
   * `id` is new each time the pool is created, `name` identifies the pool within a program, and `scope` is its stack.
   */
  owner: z.object({ id: z.string(), name: z.string(), scope: z.string() }),
  adopted: z.string().optional(),
  /** The group settings as they were when the pool was adopted or created. They never change. */
  inherited: z.object({ role: z.string(), volumeSize: z.number().optional(), labels, nodeLabels: labels, taints }),
  /** The groups that this pool owns. */
  generations: z.array(z.object({ group: z.string(), hash: z.string() })).readonly(),
  /** The pool's latest deleted groups, with the newest last. They are kept only where a name must not be used again. */
  deletedGroups: names.optional(),
  /** A control plane's servers, with the names and addresses by which etcd members are matched to them. */
  hosts: z.array(host).readonly().optional(),
  /** The emptied group that is kept for a quick rollback. */
  spare: z.string().optional(),
  /** The template that the last finished operation applied. */
  settled: groupTemplateSchema.optional(),
  operation: operation.optional(),
  held: hold.optional(),
  /** The id and the target's hash of an operation that is held before its start. */
  pending: z.object({ id: z.string(), hash: z.string().optional() }).optional(),
  last: summary.optional(),
  /** The latest rollouts, with the newest last. */
  history: z.array(rolloutRecord).readonly().optional(),
  /** When the last update in place of all servers began. Their age counts from then. */
  updatedAt: z.number().optional(),
  timings: timings.optional(),
  /** The latest images that caused a rollback or stopped a rollout, with the newest last. */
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
export type OpenRecord = Readonly<z.output<typeof openRecord>>;
export type RolloutRecord = Readonly<z.output<typeof rolloutRecord>>;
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
