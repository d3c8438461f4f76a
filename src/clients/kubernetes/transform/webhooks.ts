import type { RawRule, RawWebhooks } from "../api-types.ts";

/** A webhook that sees pod creations or evictions, and is reached through a Service. */
export interface ServiceWebhook {
  readonly webhook: string;
  readonly namespace: string;
  readonly service: string;
}

const POD_RESOURCES = new Set(["*", "*/*", "pods", "pods/*", "pods/eviction", "*/eviction"]);

const matchesPods = ({ operations = [], apiGroups = [], resources = [], scope }: RawRule): boolean =>
  scope !== "Cluster" &&
  operations.some((operation) => operation === "*" || operation === "CREATE") &&
  apiGroups.some((group) => group === "*" || group === "") &&
  resources.some((resource) => POD_RESOURCES.has(resource));

export const transformWebhooks = ({ webhooks = [] }: RawWebhooks): ServiceWebhook[] =>
  webhooks.flatMap(({ name, rules, clientConfig: { service } }) =>
    service && rules?.some(matchesPods) ? { webhook: name, namespace: service.namespace, service: service.name } : [],
  );
