/** Defines the read-only attributes, and finds the pool that a state and a config mean. */
import type { Journal } from "../engine/journal.ts";
import { ConfigError, type FieldError } from "../lib/errors.ts";
import {
  assertDeleted,
  type LoginApi,
  ON_DELETE_VARIABLE,
  type PoolApi,
  type PoolInspection,
  type PoolRequest,
  type ProcessEnvironment,
} from "../service/index.ts";
import { type PoolInputs, requireInputs, textOf } from "./inputs.ts";
import { type Attributes, type Call, UNKNOWN } from "./protocol.ts";
import type { RunMemory } from "./run-memory.ts";
import { snakeCase } from "./snake-case.ts";

/** What all calls of one process share. */
export interface Context {
  readonly pools: PoolApi & LoginApi;
  readonly environment: ProcessEnvironment;
  readonly memory: RunMemory;
}

export type Status = "settled" | "held" | "unfinished" | "drifted" | "imported";

export function outputsOf(status: Status, journal: Journal | undefined, nodes: readonly string[]): Attributes {
  const last =
    journal?.last && Object.entries(journal.last).map(([key, value]): [string, unknown] => [snakeCase(key), value]);
  return {
    status,
    generation: journal?.settled?.group ?? null,
    image_id: journal?.settled?.imageId ?? null,
    nodes: nodes.toSorted(),
    held: null,
    last_rollout: last ? Object.fromEntries(last) : null,
  };
}

/** An update promises none of these, so nothing that happens between a plan and its apply can contradict the plan. */
export const UNKNOWN_OUTPUTS: Attributes = Object.fromEntries(
  [...Object.keys(outputsOf("settled", undefined, [])), "spec"].map((name) => [name, UNKNOWN]),
);

export const groupsOf = (journal: Journal | undefined): string[] | undefined =>
  journal?.generations.map(({ group }) => group);

/** Keeps the ids that the cluster's and the image's names resolved to, for as long as those names do not change. */
function requestOf({ environment }: Context, inputs: PoolInputs, now: Attributes, prior?: Attributes): PoolRequest {
  const isSameCluster = prior?.cluster === now.cluster;
  const isPinned = isSameCluster && prior?.status === "settled" && prior.image === now.image;
  const { access, spec, settings } = inputs;
  const clusterId = isSameCluster ? textOf(prior?.cluster_id) : undefined;
  return { access, spec, settings, ...environment, clusterId, imageId: isPinned ? textOf(prior.image_id) : undefined };
}

export const requestOfState = (context: Context, state: Attributes): PoolRequest =>
  requestOf(context, requireInputs(state), state, state);

/** Resolves to undefined only on proof that the pool's cluster was deleted. */
export async function inspectState(
  context: Context,
  call: Call,
  state: Attributes,
): Promise<PoolInspection | undefined> {
  const request = requestOfState(context, state);
  const live = await context.pools.inspectPool(request);
  if (live) return live;
  const remedy = `destroy the pool with -refresh=false and with ${ON_DELETE_VARIABLE} set to retain`;
  const missing = `cluster ${request.clusterId ?? request.access.cluster}`;
  assertDeleted(await context.pools.logIn(request), { missing, seenIn: call.private?.seenIn, remedy });
  return undefined;
}

const refusal = (fieldError: FieldError): ConfigError => new ConfigError([{ reason: "ImmutableField", ...fieldError }]);

/** The same resource under another pool's name would boot a second pool, and forget the servers of the first. */
export function assertRenameIsDeclared(prior: Attributes, planned: Attributes): void {
  const former = textOf(prior.name) ?? "";
  const names = [planned.name, planned.renamed_from];
  if (names.includes(UNKNOWN) || names.map(textOf).includes(former)) return;
  throw refusal({
    path: "name",
    message: `was ${former} until now. Set renamedFrom = "${former}", or restore the name.`,
  });
}

export interface LocatedPool {
  readonly request: PoolRequest;
  readonly live: PoolInspection;
  /** The pool's former cluster is gone, so it starts afresh in this one. */
  readonly hasMoved: boolean;
}

/** Reads the pool that the planned arguments mean. Throws a ConfigError if they are wrong, or mean another pool. */
export async function locate(
  context: Context,
  call: Call,
  inputs: PoolInputs,
  prior?: Attributes,
): Promise<LocatedPool> {
  const request = requestOf(context, inputs, call.planned ?? {}, prior);
  const live = await context.pools.inspectPool(request);
  if (!live) {
    const message =
      `the pool's cluster, ${request.clusterId ?? request.access.cluster}, is not in this project. ` +
      "If it was deleted, a refresh forgets the pool. If not, check the credentials.";
    throw refusal({ path: "cluster", reason: "ClusterNotFound", message });
  }
  const former = textOf(prior?.cluster_id);
  const hasMoved = former !== undefined && former !== live.clusterId;
  if (prior && hasMoved && (await inspectState(context, call, prior))) {
    const message = `is cluster ${live.clusterId}, but the pool is in cluster ${former} and cannot move. Put the old value back, or declare another resource.`;
    throw refusal({ path: "cluster", message });
  }
  if (prior?.status === "imported" && live.journal?.owner.id !== prior.id)
    throw refusal({ path: "cluster", message: "does not have the pool that was imported. Check the import's id." });
  if (live.fieldErrors.length > 0) throw new ConfigError(live.fieldErrors);
  return { request: { ...request, clusterId: live.clusterId }, live, hasMoved };
}
