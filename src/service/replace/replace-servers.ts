/** What it takes to swap some of a pool's servers, and change nothing else about it. */
import { ConfigError, type ConfigFault } from "../../lib/errors.ts";
import { isSameShape, shapeOf } from "../../engine/model/generation.ts";
import type { Journal, PlacedShape } from "../../engine/journal.ts";
import type { Member } from "../../engine/model/cloud.ts";
import type { Node } from "../../engine/model/cluster.ts";
import type { PoolSpec } from "../../config/schema/pool.ts";
import type { Place } from "../connection/adapters.ts";
import { orFaults, together } from "../errors.ts";
import { adapters } from "../index.ts";
import type { PoolMember } from "../requests.ts";
import { withSurvey } from "../connection/reader-cache.ts";

export interface LivePool {
  readonly name: string;
  readonly journal: Journal;
  readonly members: readonly PoolMember[];
}

export interface Target {
  readonly pool: string;
  readonly serverId: string;
  /** Absent if the server is gone and its Node is left. */
  readonly member: Member | undefined;
  readonly node: Node | undefined;
}

export const hasLostItsServer = (node: Node, members: readonly PoolMember[]): boolean =>
  !members.some((other) => other.node?.name === node.name);

/** Its unfinished operation leads to where it last settled, and has never led elsewhere. */
export const isReplacing = ({ operation, settled }: Journal): boolean =>
  !!operation &&
  !!settled &&
  [operation.target, operation.rollback?.from ?? settled].every((shape) => isSameShape(shape, settled));

const refusal = (fault: ConfigFault): ConfigError => new ConfigError([fault]);

function withShape(spec: PoolSpec, settled: PlacedShape): PoolSpec {
  const { image, flavor, size, range, magnumLabels, nodeLabels, taints, inPlace } = settled;
  return {
    ...{ ...spec, image, flavor: flavor.id, magnumLabels, nodeLabels, taints: [...taints], inPlace },
    ...{ size: range?.min ?? size, minSize: range?.min, maxSize: range?.max },
  };
}

/** The pool as it last settled, with the config's hooks and rollout settings. Throws a ConfigError if it is not to be had. */
export function presentSpec(spec: PoolSpec, journal: Journal): PoolSpec {
  const { settled, operation, adopted } = journal;
  if (!settled || (operation && !isReplacing(journal))) {
    const message =
      'a rollout of this pool is under way or unfinished. See "node-rollout status", and finish it or roll it back first.';
    throw refusal({ path: "", message });
  }
  const present = { ...withShape(spec, settled), adopt: adopted, renamedFrom: undefined };
  const shape = shapeOf(present, settled.imageId, settled.flavor);
  if (isSameShape(shape, settled)) return present;
  // The journal has no copy of these, as they may hold secrets.
  const path = shape.controlPlane === settled.controlPlane ? "nova" : "controlPlane";
  const message = "has changed since the pool's servers were made. Restore it for this run, or roll the change out.";
  throw refusal({ path, message });
}

export const listNodes = (place: Place, signal: AbortSignal): Promise<readonly Node[]> =>
  withSurvey(adapters, place, signal, async (survey) => (await survey.contents()).nodes);

/** A pool at rest may outlive its image or its flavor. Throws a ConfigError then, as no successor could boot. */
export async function assertBootable(place: Place, signal: AbortSignal, { settled }: Journal): Promise<void> {
  if (!settled) return;
  const { faults } = await withSurvey(adapters, place, signal, (survey) =>
    orFaults(together([survey.image(settled.imageId), survey.flavor(settled.flavor.id)])),
  );
  if (faults.length === 0) return;
  const causes = faults.map(({ path, message }) => `${path}: ${message}`).join(" ");
  throw refusal({
    path: "",
    message: `no new server can boot as the pool's others did, so roll the whole pool. Its ${causes}`,
  });
}
