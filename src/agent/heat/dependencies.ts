import type { HeatStacks } from "../../clients/openstack/heat-stacks.ts";
import type { OpenStack } from "../../clients/openstack/index.ts";
import type { ProgressObserver } from "../../engine/goal.ts";
import type { Clock, ClusterPort, EtcdPort, JournalPort } from "../../engine/ports.ts";
import type { HeatSettings } from "../../config/schema/heat.ts";
import type { DaemonSetReader } from "../../service/index.ts";
import type { DrainManager } from "../drains/drain-manager.ts";
import type { HeatLedger } from "./ledger.ts";

export interface HeatWatcherDependencies {
  readonly settings: HeatSettings;
  readonly observer: ProgressObserver;
  readonly clock: Clock;
  readonly cloud: Pick<OpenStack, "readServer" | "catalog">;
  readonly heat: HeatStacks;
  readonly cluster: Pick<ClusterPort, "listNodes" | "deleteNode">;
  readonly daemonSets: DaemonSetReader;
  readonly journal: Pick<JournalPort, "readAll">;
  readonly etcd: Pick<EtcdPort, "read">;
  readonly ledger: HeatLedger;
  readonly drains: DrainManager;
}
