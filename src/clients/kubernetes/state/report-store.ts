/** Keeps the timelines of a pool's latest runs in one ConfigMap, apart from the journal, which must stay small. */
import { CONFIG_MAPS_PATH, MANAGED_BY_LABELS, stateConfigMap } from "./config-maps.ts";
import type { KubeClient } from "../http/client.ts";
import { ignoring, isNotFound } from "../http/errors.ts";
import type { RawConfigMap } from "../api-types.ts";

/** By a key that sorts in the order of the runs. */
export type StoredReports = Readonly<Record<string, string>>;

export interface ReportStore {
  read(pool: string): Promise<StoredReports>;
  /** Replaces all that is stored. Only the holder of the lock may call it. */
  write(pool: string, reports: StoredReports): Promise<void>;
  remove(pool: string): Promise<void>;
}

const reportsConfigMapOf = (pool: string): string => `node-rollout.reports.${pool}`;

/** `client` is asked for a client for each call, so that each can have its own deadline. */
export function createReportStore(client: () => KubeClient): ReportStore {
  async function find(api: KubeClient, name: string): Promise<StoredReports | undefined> {
    // An account that only reads may list ConfigMaps, but may not get this one.
    const query = { fieldSelector: `metadata.name=${name}` };
    return (await api.list(CONFIG_MAPS_PATH, ({ data = {} }: RawConfigMap) => data, query)).items[0];
  }
  return {
    read: async (pool) => (await find(client(), reportsConfigMapOf(pool))) ?? {},
    async write(pool, reports) {
      const [api, name] = [client(), reportsConfigMapOf(pool)];
      const configMap = stateConfigMap(api, name);
      const stored = await find(api, name);
      const dropped = Object.fromEntries(Object.keys(stored ?? {}).map((key) => [key, null]));
      if (stored) await configMap.patch({ data: { ...dropped, ...reports } });
      else await configMap.create({ metadata: { name, labels: MANAGED_BY_LABELS }, data: reports });
    },
    async remove(pool) {
      const [api, name] = [client(), reportsConfigMapOf(pool)];
      if (await find(api, name)) await stateConfigMap(api, name).delete({}).catch(ignoring(isNotFound));
    },
  };
}
