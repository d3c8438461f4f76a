/** The read-only half of the provider: `check` and `diff`. */
import { isDeepStrictEqual } from "node:util";
import type { PartialPoolConfig, PoolApi, PoolInspection, ProcessEnvironment } from "../../src/service/index.ts";
import { resourceNameOf } from "../../src/config/fleet-promotion.ts";
import { ConfigError, isTransient } from "../../src/lib/errors.ts";
import type { Reason } from "../../src/lib/reasons.ts";
import type { RolloutInputs } from "../node-pool/contract.ts";
import { formatPoolError, PoolStepFailure } from "./errors.ts";
import { parsePoolInputs, type ParsedPoolInputs } from "./pool-inputs.ts";
import { UpdatePreflight } from "./preflight.ts";
import { createPlanPreviewer, type Previews } from "./preview.ts";
import { assertReadable, ownerOf, type PoolResourceState, withoutUndefined } from "./state.ts";

export interface CheckResult {
  readonly inputs: RolloutInputs;
  readonly failures: readonly { property: string; reason: string }[];
}

const clusterFieldError = (reason: Reason, message: string): ConfigError =>
  new ConfigError([{ path: "cluster", reason, message }]);

/** Returns the inputs that later steps act on. The cluster is compared by uuid, so respelling it is no change. */
function comparableInputs(inputs: RolloutInputs): unknown {
  const parsed = parsePoolInputs(inputs);
  return (
    parsed && withoutUndefined([parsed.spec, { ...parsed.access, cluster: parsed.clusterId }, ownerOf("", inputs)])
  );
}

/** Keeps the ids that the cluster's and the image's names resolved to, for as long as those names do not change. */
const withPinnedIds = (olds: Partial<RolloutInputs>, news: RolloutInputs): RolloutInputs => ({
  ...news,
  clusterId: olds.access?.cluster === news.access.cluster ? olds.clusterId : undefined,
  targetImageId: olds.pool?.image === news.pool.image ? olds.targetImageId : undefined,
});

/** The same resource under another pool's name would boot a second pool, and forget the servers of the first. */
function assertRenameIsDeclared({ name: former }: Partial<RolloutInputs>, news: RolloutInputs): void {
  const spec = parsePoolInputs(news)?.spec;
  if (former === undefined || !spec || [spec.name, spec.renamedFrom].includes(former.trim())) return;
  const message = `must be ${former}, which this resource's pool was named until now. Add it, or restore the name.`;
  throw new ConfigError([{ path: "renamedFrom", reason: "ImmutableField", message }]);
}

/**
 * A run would refuse this too. But with --continue-on-error, Pulumi would then go on to delete the pool's present
 * resource and its servers, which it does not after a failed check.
 */
function assertNoOwnerInStack(inputs: RolloutInputs, live: PoolInspection | undefined): void {
  const [held, owner] = [live?.journal?.owner, ownerOf("", inputs)];
  if (held?.scope !== owner.scope || held.name === owner.name) return;
  const inFleet = " To move a stack's only cluster into clusters, keep the key cluster for one update.";
  const message =
    `this pool already belongs to resource ${held.name.replace(/.*::/, "")} of this stack. Restore that name, or ` +
    `give it in aliases.${inputs.__origin.cluster === undefined ? "" : inFleet}`;
  throw new ConfigError([{ path: "", reason: "OwnershipConflict", message }]);
}

type PoolIdentity = Pick<RolloutInputs, "name" | "access" | "__origin">;

const poolKeyOf = ({ name, access: { cluster, cloud, region } }: PoolIdentity): string =>
  JSON.stringify([name, cluster, cloud, region]);

export class PoolChecker {
  readonly #pools: PoolApi;
  readonly #environment: ProcessEnvironment;
  readonly #previews: Previews;
  readonly #preflight: UpdatePreflight;
  /**
   * Inspections are cached by URN, because Pulumi calls `diff` straight after `check` and a second read would be slow.
   */
  readonly #inspectionCache = new Map<string, PoolInspection>();
  readonly #validatedPools = new Set<string>();
  /** By pool, the URN of the resource that declares it, if the journal names that resource as its owner. */
  readonly #owningUrns = new Map<string, string>();
  /** The URNs of the pools whose cloud or cluster a preview could not reach. */
  readonly #unreachableUrns = new Set<string>();

  constructor(
    pools: PoolApi,
    environment: ProcessEnvironment,
    previews: Previews = createPlanPreviewer(environment),
    preflight = new UpdatePreflight(environment),
  ) {
    this.#preflight = preflight;
    this.#previews = previews;
    this.#pools = pools;
    this.#environment = environment;
  }

  async check(olds: Partial<RolloutInputs>, given: RolloutInputs): Promise<CheckResult> {
    const { __preview: peers, __peers: peersInUpdate, ...news } = given;
    const inputs = withPinnedIds(olds, news);
    const siblingErrors = this.#validateSiblings(inputs, peers !== undefined);
    const errors: string[] = [];
    let live: PoolInspection | undefined;
    try {
      assertRenameIsDeclared(olds, inputs);
      live = await this.#validate(inputs, olds.clusterId);
      if (olds.name === undefined) assertNoOwnerInStack(inputs, live);
    } catch (error) {
      // A preview continues with a partial plan. The update that follows repeats the check, and fails on this error.
      if (peers && isTransient(error)) this.#unreachableUrns.add(news.__origin.urn);
      else errors.push(...formatPoolError(error, news));
    }
    const resolved = {
      clusterId: live?.clusterId ?? olds.clusterId,
      targetImageId: live?.imageId ?? inputs.targetImageId,
    };
    errors.push(...(await siblingErrors));
    if (errors.length === 0) errors.push(...(await this.#blockers({ ...news, ...resolved }, peersInUpdate, live)));
    const reason = [...new Set(errors)].join("\n");
    if (peers && !reason) await this.#previews.register({ ...news, ...resolved }, { peers, olds, live });
    // The property is left empty, because Pulumi would print its whole value ahead of the reason.
    return { inputs: withoutUndefined({ ...news, ...resolved }), failures: reason ? [{ property: "", reason }] : [] };
  }

  /** Returns true if this update has shown that another resource than this one owns the pool. */
  isOwnedByOther(inputs: PoolIdentity): boolean {
    return (this.#owningUrns.get(poolKeyOf(inputs)) ?? inputs.__origin.urn) !== inputs.__origin.urn;
  }

  /** A diff never asks for a replacement, because Pulumi's create-then-delete cannot interleave boots and drains. */
  async diff(id: string, olds: PoolResourceState, news: RolloutInputs): Promise<{ changes: boolean }> {
    const seen = this.#inspectionCache.get(news.__origin.urn);
    this.#inspectionCache.delete(news.__origin.urn);
    try {
      assertReadable(olds);
      if (this.#unreachableUrns.has(news.__origin.urn)) return { changes: true };
      if (olds.phase === "drifted") await this.#previews.show(news.__origin.urn);
      const parsed = parsePoolInputs(news);
      if (!parsed || olds.phase !== "settled" || !isDeepStrictEqual(comparableInputs(olds), comparableInputs(news)))
        return { changes: true };
      // An update that was killed leaves Pulumi's state unchanged, so only the journal shows that it is unfinished.
      const live = seen ?? (await this.#inspect(parsed));
      return { changes: !live || !live.upToDate || live.journal?.owner.id !== id };
    } catch (error) {
      throw new PoolStepFailure(error, news);
    }
  }

  /** Returns the blockers of all pools in the cluster, if this is an update that would change this pool. */
  async #blockers(
    inputs: RolloutInputs,
    peers: RolloutInputs["__peers"],
    live: PoolInspection | undefined,
  ): Promise<string[]> {
    const changes = live !== undefined && (!live.upToDate || live.drift.length > 0);
    return peers && changes ? this.#preflight.blockedReasons(inputs, peers) : [];
  }

  /** Returns undefined while an input is still unknown. */
  async #validate(inputs: RolloutInputs, formerClusterId: string | undefined): Promise<PoolInspection | undefined> {
    const parsed = parsePoolInputs(inputs);
    if (!parsed) return undefined;
    const live = await this.#inspect(parsed);
    if (!live) {
      throw clusterFieldError(
        "ClusterNotFound",
        `the pool's cluster, ${parsed.clusterId ?? parsed.access.cluster}, is not in this project. ` +
          'If it was deleted, run "pulumi refresh" to forget the pool. If not, check the credentials.',
      );
    }
    if (formerClusterId !== undefined && live.clusterId !== formerClusterId) {
      throw clusterFieldError(
        "ImmutableField",
        `is cluster ${live.clusterId}, but pool ${inputs.name} is in cluster ${formerClusterId} and cannot move. ` +
          'Put the old value back, or delete this pool first. If its cluster is gone, run "pulumi refresh".',
      );
    }
    if (live.fieldErrors.length > 0) throw new ConfigError(live.fieldErrors);
    const { urn } = inputs.__origin;
    this.#inspectionCache.set(urn, live);
    if (live.journal?.owner.name === ownerOf("", inputs).name) this.#owningUrns.set(poolKeyOf(inputs), urn);
    return live;
  }

  /** Looks up the images and flavors of the stack's other pools, once, before the first pool can start. */
  async #validateSiblings(inputs: RolloutInputs, isPreview: boolean): Promise<string[]> {
    const keyOf = (pool: string): string => resourceNameOf(inputs.__origin.cluster, pool);
    this.#validatedPools.add(keyOf(inputs.name));
    const due = (inputs.__siblings ?? []).filter(({ name }) => !this.#validatedPools.has(keyOf(name)));
    for (const { name } of due) this.#validatedPools.add(keyOf(name));
    return (await Promise.all(due.map((sibling) => this.#validateSibling(sibling, inputs, isPreview)))).flat();
  }

  async #validateSibling(
    { name, ...summary }: PartialPoolConfig,
    checkedInputs: RolloutInputs,
    isPreview: boolean,
  ): Promise<string[]> {
    // The sibling is inspected through the agent if this pool is, because such a stack may have no kubeconfig.
    const { agent } = checkedInputs.pool;
    const inputs = { ...checkedInputs, name, targetImageId: undefined, pool: { ...summary, size: 0, agent } };
    try {
      const parsed = parsePoolInputs(inputs);
      const errors = (parsed && (await this.#inspect(parsed))?.fieldErrors) ?? [];
      return formatPoolError(new ConfigError(errors), inputs);
    } catch (error) {
      return isPreview && isTransient(error) ? [] : formatPoolError(error, inputs);
    }
  }

  #inspect(parsed: ParsedPoolInputs): Promise<PoolInspection | undefined> {
    return this.#pools.inspectPool({ ...parsed, ...this.#environment });
  }
}
