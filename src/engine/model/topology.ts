/** What node labels and volumes say about where a pod can run. */
import type { Labels, Node, Volume } from "./cluster.ts";
import { EXCLUSION_LABEL, HOSTNAME_LABEL } from "./well-known.ts";
import { PLATFORM_LABEL_DOMAINS, ZONE_LABEL } from "../../lib/well-known-labels.ts";

/** As Go's strconv.ParseBool reads it. */
const PARSES_AS_FALSE = /^(0|f|F|false|False|FALSE)$/;

const PLATFORM_DOMAINS = PLATFORM_LABEL_DOMAINS.join("|").replaceAll(".", "\\.");

/** Labels that the kubelet, the cloud provider, the cluster's manager or a rollout puts on every node. */
export const SYSTEM_LABEL_KEY = new RegExp(`^(node-rollout|([^/]+\\.)?(${PLATFORM_DOMAINS}))/`);

/** Nodes without the label count as one zone, whose name is empty. */
export const zoneOf = ({ labels }: Pick<Node, "labels">): string => labels[ZONE_LABEL] ?? "";

/** Each CSI driver has its own key for these, such as `topology.ebs.csi.aws.com/zone`. */
export const isZoneKey = (key: string): boolean => /(zone|region)$/.test(key);

export const isZonal = ({ nodeAffinity = [] }: Volume): boolean =>
  nodeAffinity.flat().every(({ key }) => isZoneKey(key));

/** It is bound, and its data may be on a node's own disk. A volume of a zone outlives every server there. */
export const mayBeLocal = (volume: Volume): boolean =>
  volume.claim !== undefined && (volume.onHost || !isZonal(volume));

export function isExcludedFromBalancers(labels: Labels): boolean {
  const value = labels[EXCLUSION_LABEL];
  return value !== undefined && !PARSES_AS_FALSE.test(value);
}

const namesItsNode = ({ name, labels, serverId }: Node, value: string): boolean =>
  [name, labels[HOSTNAME_LABEL], serverId].some((id) => id !== undefined && value.includes(id));

/** What these nodes tell of the labels of a node that is made like them. */
export interface LabelPatterns {
  /** Keys that every one has. Something sets them, and is taken to do so again. */
  readonly common: ReadonlySet<string>;
  /** Those whose value belongs to one node, as with `topology.topolvm.io/node`. No other node will have it. */
  readonly perNode: ReadonlySet<string>;
}

export function labelPatternsOf(nodes: readonly Node[]): LabelPatterns {
  const [first] = nodes;
  const keys = Object.keys(first?.labels ?? {}).filter((key) =>
    nodes.every(({ labels }) => Object.hasOwn(labels, key)),
  );
  const isPerNode = (key: string): boolean =>
    nodes.length > 1
      ? new Set(nodes.map(({ labels }) => labels[key])).size === nodes.length
      : nodes.some((node) => namesItsNode(node, node.labels[key] ?? "") || /\b(node|host)-?(name|id)?$/i.test(key));
  return { common: new Set(keys), perNode: new Set(keys.filter((key) => !isZoneKey(key) && isPerNode(key))) };
}
