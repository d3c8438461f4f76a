/** Why nodes refuse a pod, and how to say it. */
import type { Needs, Volume } from "../model/cluster.ts";
import { repellingTaint, selectsNode } from "../model/selectors.ts";
import { isZonal } from "../model/topology.ts";
import { isCordonedFor, unreachableVolume } from "./node-filters.ts";
import type { Site } from "./node-list.ts";
import { isMet, type Room } from "./node-resources.ts";
import { obeys, type Rule } from "./topology-rules.ts";

export interface Applicant {
  readonly needs: Needs;
  readonly volumes: readonly Volume[];
  readonly rules: readonly Rule[];
}

/** What is said of a node: the verb for one node, the verb for several, and the rest. */
type Finding = readonly [one: string, several: string, rest: string];

const MAX_CAUSES = 5;

function breachOf({ kind, tally }: Rule, { node }: Site): Finding {
  const { key } = tally.topology;
  if (node.labels[key] === undefined) return ["lacks", "lack", `the label ${key}`];
  switch (kind) {
    case "spread":
      return ["would", "would", `skew its spread over ${key}`];
    case "affinity":
      return ["has", "have", `no pod that its affinity requires in the same ${key}`];
    case "antiAffinity":
      return ["has", "have", `a pod that its anti-affinity avoids in the same ${key}`];
    case "repulsion":
      return ["has", "have", `a pod whose anti-affinity refuses it in the same ${key}`];
  }
}

/** Like the scheduler, this stops at the first filter that refuses the node, but names every resource that is short. */
function findingsOn(site: Site, { needs, volumes, rules }: Applicant, room: Room): Finding[] {
  const { node } = site;
  if (isCordonedFor(needs, node)) return [["is", "are", "cordoned"]];
  const taint = repellingTaint(needs, node.taints);
  if (taint) return [["has", "have", `the taint ${taint.key}`]];
  if (!selectsNode(needs, node)) return [["does", "do", "not match its node selector or affinity"]];
  const port = room.takenPort(needs, site);
  if (port) return [["has", "have", `host port ${port.port} in use`]];
  const unmet = room.demandsOf(needs).filter((demand) => !isMet(demand, site));
  if (unmet.length > 0) {
    return unmet.map(({ resource }) => ["lacks", "lack", resource === "pods" ? "room for another pod" : resource]);
  }
  const volume = unreachableVolume(volumes, node);
  if (volume) return [["is", "are", `outside the ${isZonal(volume) ? "zone" : "reach"} of volume ${volume.name}`]];
  const broken = rules.find((rule) => !obeys(rule, node));
  return [broken ? breachOf(broken, site) : ["can", "can", "take it"]];
}

export function describeObstacles(sites: readonly Site[], applicant: Applicant, room: Room): string {
  if (sites.length === 0) return "there is no node to take it";
  const findings = sites.flatMap((site) => findingsOn(site, applicant, room));
  const causes = [...Map.groupBy(findings, ([, , rest]) => rest)]
    .sort(([restA, a], [restB, b]) => b.length - a.length || (restA < restB ? -1 : 1))
    .map(
      ([rest, alike]) =>
        `${alike.length} ${alike.length === 1 ? "node" : "nodes"} ${alike[0]?.[alike.length === 1 ? 0 : 1] ?? ""} ${rest}`,
    );
  return [...causes.slice(0, MAX_CAUSES), ...(causes.length > MAX_CAUSES ? ["and more"] : [])].join(", ");
}
