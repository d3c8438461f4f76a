/** The read-only half of the provider: `check` and `diff`. */
import { isDeepStrictEqual } from "node:util";
import type { Inspection, Pools, PoolSketch, Surroundings } from "../../src/service/requests.ts";
import { ConfigError, isTransient } from "../../src/lib/errors.ts";
import type { RolloutInputs } from "../node-pool/contract.ts";
import { explain, Failure } from "./errors.ts";
import { readInputs, type Wish } from "./pool-inputs.ts";
import { Preflight } from "./preflight.ts";
import { enginePreviews, type Previews } from "./preview.ts";
import { assertReadable, ownerOf, type State, withoutUndefined } from "./state.ts";

export interface CheckResult {
  readonly inputs: RolloutInputs;
  readonly failures: readonly { property: string; reason: string }[];
}

const clusterFault = (message: string): ConfigError => new ConfigError([{ path: "cluster", message }]);

/** What of the inputs a later step acts on. The cluster counts by its uuid, however it is spelt. */
function essence(inputs: RolloutInputs): unknown {
  const wish = readInputs(inputs);
  return wish && withoutUndefined([wish.spec, { ...wish.access, cluster: wish.clusterId }, ownerOf("", inputs)]);
}

/** What a name once resolved to holds for as long as the name stays the same. */
const withPins = (olds: Partial<RolloutInputs>, news: RolloutInputs): RolloutInputs => ({
  ...news,
  clusterId: olds.access?.cluster === news.access.cluster ? olds.clusterId : undefined,
  targetImageId: olds.pool?.image === news.pool.image ? olds.targetImageId : undefined,
});

export class Checker {
  readonly #pools: Pools;
  readonly #surroundings: Surroundings;
  readonly #previews: Previews;
  readonly #preflight: Preflight;
  /** By URN. Pulumi calls `diff` straight after `check`, one resource at a time, so a second look would be slow. */
  readonly #justSeen = new Map<string, Inspection>();
  readonly #vetted = new Set<string>();
  /** The URNs of pools that a preview could not look at. */
  readonly #outOfReach = new Set<string>();

  constructor(
    pools: Pools,
    surroundings: Surroundings,
    previews = enginePreviews(surroundings),
    preflight = new Preflight(surroundings),
  ) {
    this.#preflight = preflight;
    this.#previews = previews;
    this.#pools = pools;
    this.#surroundings = surroundings;
  }

  async check(olds: Partial<RolloutInputs>, given: RolloutInputs): Promise<CheckResult> {
    const { __preview: peers, __peers: peersInUpdate, ...news } = given;
    const inputs = withPins(olds, news);
    const siblingFaults = this.#vetSiblings(inputs, peers !== undefined);
    const faults: string[] = [];
    let live: Inspection | undefined;
    try {
      live = await this.#validate(inputs, olds.clusterId);
    } catch (error) {
      // A preview goes on with a partial plan. The update that follows checks again, and stops.
      if (peers && isTransient(error)) this.#outOfReach.add(news.__origin.urn);
      else faults.push(...explain(error, news));
    }
    const resolved = {
      clusterId: live?.clusterId ?? olds.clusterId,
      targetImageId: live?.imageId ?? inputs.targetImageId,
    };
    faults.push(...(await siblingFaults));
    if (faults.length === 0) faults.push(...(await this.#blockers({ ...news, ...resolved }, peersInUpdate, live)));
    const reason = [...new Set(faults)].join("\n");
    if (peers && !reason) await this.#previews.offer({ ...news, ...resolved }, { peers, olds, live });
    // With a property named, Pulumi would print its whole value ahead of the reason.
    return { inputs: withoutUndefined({ ...news, ...resolved }), failures: reason ? [{ property: "", reason }] : [] };
  }

  /** Never asks for a replacement, which could not interleave the boots and the drains. */
  async diff(id: string, olds: State, news: RolloutInputs): Promise<{ changes: boolean }> {
    const seen = this.#justSeen.get(news.__origin.urn);
    this.#justSeen.delete(news.__origin.urn);
    try {
      assertReadable(olds);
      if (this.#outOfReach.has(news.__origin.urn)) return { changes: true };
      if (olds.phase === "drifted") await this.#previews.show(news.__origin.urn);
      const wish = readInputs(news);
      if (!wish || olds.phase !== "settled" || !isDeepStrictEqual(essence(olds), essence(news)))
        return { changes: true };
      // A killed update leaves no mark in the state, so only the journal can tell.
      const live = seen ?? (await this.#inspect(wish));
      return { changes: !live || !live.upToDate || live.journal?.owner.id !== id };
    } catch (error) {
      throw new Failure(error, news);
    }
  }

  /** Those of the whole plan, if this is an update that would change this pool. */
  async #blockers(
    inputs: RolloutInputs,
    peers: RolloutInputs["__peers"],
    live: Inspection | undefined,
  ): Promise<string[]> {
    const changes = live !== undefined && (!live.upToDate || live.drift.length > 0);
    return peers && changes ? this.#preflight.refusals(inputs, peers) : [];
  }

  /** Returns undefined while an input is still unknown. */
  async #validate(inputs: RolloutInputs, formerClusterId: string | undefined): Promise<Inspection | undefined> {
    const wish = readInputs(inputs);
    if (!wish) return undefined;
    const live = await this.#inspect(wish);
    if (!live) {
      throw clusterFault(
        `the pool's cluster, ${wish.clusterId ?? wish.access.cluster}, is not in this project. ` +
          'If it was deleted, run "pulumi refresh" to forget the pool. If not, check the credentials.',
      );
    }
    if (formerClusterId !== undefined && live.clusterId !== formerClusterId) {
      throw clusterFault(
        `is cluster ${live.clusterId}, but pool ${inputs.name} is in cluster ${formerClusterId} and cannot move. ` +
          'Put the old value back, or delete this pool first. If its cluster is gone, run "pulumi refresh".',
      );
    }
    if (live.faults.length > 0) throw new ConfigError(live.faults);
    this.#justSeen.set(inputs.__origin.urn, live);
    return live;
  }

  /** Looks up the images and flavors of the stack's other pools, once, before the first pool can start. */
  async #vetSiblings(inputs: RolloutInputs, isPreview: boolean): Promise<string[]> {
    this.#vetted.add(inputs.name);
    const due = (inputs.__siblings ?? []).filter(({ name }) => !this.#vetted.has(name));
    for (const { name } of due) this.#vetted.add(name);
    return (await Promise.all(due.map((sibling) => this.#vet(sibling, inputs, isPreview)))).flat();
  }

  async #vet({ name, ...sketch }: PoolSketch, beside: RolloutInputs, isPreview: boolean): Promise<string[]> {
    // Beside a pool that needs no kubeconfig, there may be none.
    const { agent } = beside.pool;
    const inputs = { ...beside, name, targetImageId: undefined, pool: { ...sketch, size: 0, agent } };
    try {
      const wish = readInputs(inputs);
      const faults = (wish && (await this.#inspect(wish))?.faults) ?? [];
      return explain(new ConfigError(faults), inputs);
    } catch (error) {
      return isPreview && isTransient(error) ? [] : explain(error, inputs);
    }
  }

  #inspect(wish: Wish): Promise<Inspection | undefined> {
    return this.#pools.inspectPool({ ...wish, ...this.#surroundings });
  }
}
