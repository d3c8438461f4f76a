/** With `maxUnavailable: auto`, lets old nodes drain and go only while the pool could still lose any one of the others. */
import { zoneOf } from "../../model/topology.ts";
import { shareOfNode } from "../../scheduling/node-resources.ts";
import type { Placements } from "../drain/placements.ts";
import type { PoolContext } from "../pool-context.ts";
import { isUp, type Server, type ServerWithNode } from "../pool-members.ts";
import { isServerEmpty } from "./leaving-nodes.ts";

/** Each loss takes a simulation of its own, so only the worst ones are tried. */
const MAX_LOSSES_TRIED = 8;

/** Lists the fullest node of each zone, since volumes cannot leave their zone, and then the fullest of the rest. */
function worstLosses(servers: readonly ServerWithNode[]): ServerWithNode[] {
  const fullestFirst = servers
    .map((server) => ({ server, share: shareOfNode({ requests: server.load.requested }, server.node.allocatable) }))
    .sort((a, b) => b.share - a.share)
    .map(({ server }) => server);
  const ofEachZone = [...Map.groupBy(fullestFirst, ({ node }) => zoneOf(node)).values()].flatMap((inZone) =>
    inZone.slice(0, 1),
  );
  return [...new Set([...ofEachZone, ...fullestFirst])].slice(0, Math.max(MAX_LOSSES_TRIED, ofEachZone.length));
}

function canLoseOneMore(pool: PoolContext, placements: Placements, going: ReadonlySet<Server>): boolean {
  const { staying, leaving } = pool.membership;
  const left = [...staying, ...leaving].filter(isUp).filter((server) => !going.has(server));
  return worstLosses(left).every((lost) => placements.canLose(pool, lost, going));
}

export interface SpareNodesQuestion {
  /** The first are preferred. */
  readonly candidates: readonly Server[];
  /** This many of them go in any case. */
  readonly unchecked: number;
  readonly alreadyGoing?: readonly Server[];
}

/** Returns the candidates that the pods can do without, with room to lose one more node. */
export function spareNodesAmong(
  pool: PoolContext,
  placements: Placements,
  { candidates, unchecked, alreadyGoing = [] }: SpareNodesQuestion,
): readonly Server[] {
  // Each node that is kept brings a whole node's room, so the first few are nearly always enough.
  for (let kept = 0; candidates.length - kept > unchecked; kept = Math.max(1, 2 * kept)) {
    const going = candidates.slice(0, candidates.length - kept);
    if (canLoseOneMore(pool, placements, new Set([...alreadyGoing, ...going]))) return going;
  }
  return candidates.slice(0, unchecked);
}

/** Returns those of the drained servers that may go. */
export function withRoomToLoseOneMore(
  pool: PoolContext,
  report: { readonly placements: Placements; readonly healthyPods: number | undefined },
  drained: readonly Server[],
): readonly Server[] {
  const { removable: unchecked, removableIfSpared } = pool.bounds;
  const up = drained.filter(isUp).slice(0, removableIfSpared);
  if (up.length <= unchecked) return drained;
  // No pod has shown that the image works, and some still depend on it.
  const isUnproven = report.healthyPods === 0 && !pool.membership.leaving.every((each) => isServerEmpty(pool, each));
  const candidates = isUnproven ? up.slice(0, unchecked) : up;
  return [
    ...drained.filter((server) => !isUp(server)),
    ...spareNodesAmong(pool, report.placements, { candidates, unchecked }),
  ];
}
