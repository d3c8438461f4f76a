import type { LoadBalancer, Selector } from "../../../engine/model/cluster.ts";
import { selectorOf } from "../../../engine/model/selectors.ts";
import type { RawService } from "../api-types.ts";

/** https://github.com/kubernetes/cloud-provider-openstack/blob/master/pkg/openstack/loadbalancer.go */
const NODE_SELECTOR_ANNOTATION = "loadbalancer.openstack.org/node-selector";

export interface Service {
  /** "namespace/name". */
  readonly name: string;
  /** A Service with no selector has no pods of its own. */
  readonly podSelector: Selector | undefined;
  readonly loadBalancer: LoadBalancer | undefined;
}

/** In "tier=edge,public", a key with no value matches any node that has it. */
const nodeSelectorIn = (text = ""): Selector =>
  text.split(",").flatMap((pair): Selector => {
    const [key = "", value = ""] = pair.split("=").map((part) => part.trim());
    if (key === "") return [];
    return value === "" ? [{ key, operator: "Exists", values: [] }] : selectorOf({ [key]: value });
  });

export function transformService({ metadata, spec }: RawService): Service {
  const name = `${metadata.namespace}/${metadata.name}`;
  const podSelector = selectorOf(spec?.selector ?? {});
  const nodeSelector = nodeSelectorIn(metadata.annotations?.[NODE_SELECTOR_ANNOTATION]);
  return {
    name,
    podSelector: podSelector.length > 0 ? podSelector : undefined,
    loadBalancer: spec?.type === "LoadBalancer" ? { name, nodeSelector } : undefined,
  };
}
