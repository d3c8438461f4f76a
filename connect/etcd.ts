import type { Adapters } from "./adapters.ts";

export const connectEtcd: Adapters["etcd"] = undefined;
