import { openEtcd } from "../../clients/etcd/index.ts";
import type { Adapters } from "./adapters.ts";

export const connectEtcd: Adapters["etcd"] = ({ cwd }, signal) => openEtcd({ cwd, signal });
