/** Defines the resource's outputs. Pulumi stores them, so later releases must be able to read them. */
import type { CloudScope } from "../../src/service/index.ts";
import { RolloutError } from "../../src/lib/errors.ts";
import { PACKAGE_NAME } from "../../src/lib/package-name.ts";
import type { Journal, PoolOwner, OperationSummary } from "../../src/engine/journal.ts";
import type { RolloutInputs } from "../node-pool/contract.ts";
import type { HeldSummary } from "../node-pool/rollout-summary.ts";
import { resourceOwner } from "../../src/config/pool-ownership.ts";

const STATE_FORMAT = 1;

export interface PoolResults {
  /** The Magnum groups that the pool owns, for a forced delete that cannot read the journal. */
  readonly groups: readonly string[];
  readonly nodes: readonly string[];
  readonly generation?: string | undefined;
  readonly imageId?: string | undefined;
  /** This is null when there is none, because every preview would show a missing output as about to be added. */
  readonly lastRollout: OperationSummary | null;
  /** This is set only in the phase "held". */
  readonly held?: HeldSummary | undefined;
  /**
   * The project and region in which the pool was last seen. A state from an older release gains this at its next update
   * or refresh.
   */
  readonly seenIn?: CloudScope | undefined;
}

export interface PoolResourceState extends Omit<RolloutInputs, "__followers" | "__siblings">, PoolResults {
  readonly format: number;
  /** Anything but "settled" makes the next `up` run the engine. */
  readonly phase: "settled" | "unfinished" | "drifted" | "held";
}

export const NO_RESULTS: PoolResults = { groups: [], nodes: [], lastRollout: null };

export const resultsOf = (journal: Journal, nodes: readonly string[]): PoolResults => ({
  groups: journal.generations.map(({ group }) => group),
  nodes: nodes.toSorted(),
  generation: journal.settled?.group,
  imageId: journal.settled?.imageId,
  lastRollout: journal.last ?? null,
});

/** Drops undefined values. One anywhere in a reply fails the update, and one in a partial failure hangs `pulumi`. */
export const withoutUndefined = <T>(value: T): T => JSON.parse(JSON.stringify(value)) as T;

/** Inputs are echoed only at their own paths, because only there does Pulumi encrypt a secret input again. */
export function toState(
  inputs: RolloutInputs,
  phase: PoolResourceState["phase"],
  results: PoolResults,
): PoolResourceState {
  const { name, access, pool, clusterId, targetImageId, __origin, __provider } = inputs;
  const { groups, nodes, generation, imageId, lastRollout, seenIn } = results;
  const found = {
    groups,
    nodes,
    generation,
    imageId,
    lastRollout,
    seenIn,
    held: phase === "held" ? results.held : undefined,
  };
  const echoed = { name, access, pool, clusterId, targetImageId, __origin, __provider };
  return withoutUndefined({ format: STATE_FORMAT, phase, ...echoed, ...found });
}

export function assertReadable({ format, name }: PoolResourceState): void {
  if (format <= STATE_FORMAT) return;
  throw new RolloutError(
    "IncompatibleRelease",
    `The state of pool ${name} has format ${format}, and this release reads up to ${STATE_FORMAT}. ` +
      `Upgrade ${PACKAGE_NAME}.`,
  );
}

export const ownerOf = (id: string, { __origin }: RolloutInputs): PoolOwner => resourceOwner(id, __origin);
