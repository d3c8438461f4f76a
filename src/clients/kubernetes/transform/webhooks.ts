import type { RawRule, RawWebhooks } from "../api-types.ts";

/** A webhook that sees pod creations or evictions, and is reached through a Service. */
export interface ServedWebhook {
  readonly webhook: string;
  readonly namespace: string;
  readonly service: string;
}

const POD_RESOURCES = new Set(["*", "*/*", "pods", "pods/*", "pods/eviction", "*/eviction"]);

const seesPods = ({ operations = [], apiGroups = [], resources = [], scope }: RawRule): boolean =>
  scope !== "Cluster" &&
  operations.some((operation) => operation === "*" || operation === "CREATE") &&
  apiGroups.some((group) => group === "*" || group === "") &&
  resources.some((resource) => POD_RESOURCES.has(resource));

export const trimWebhooks = ({ webhooks = [] }: RawWebhooks): ServedWebhook[] =>
  webhooks.flatMap(({ name, rules, clientConfig: { service } }) =>
    service && rules?.some(seesPods) ? { webhook: name, namespace: service.namespace, service: service.name } : [],
  );
