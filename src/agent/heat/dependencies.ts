import type { HeatStacks } from "../../clients/openstack/heat-stacks.ts";
import type { OpenStack } from "../../clients/openstack/index.ts";
import type { Observer } from "../../engine/goal.ts";
import type { Clock, ClusterPort, EtcdPort, JournalPort } from "../../engine/ports.ts";
import type { HeatSettings } from "../../config/schema/heat.ts";
import type { Drains } from "./drains.ts";
import type { Ledger } from "./ledger.ts";

/** What the parts of the watcher work with. */
export interface Site {
  readonly settings: HeatSettings;
  readonly observer: Observer;
  readonly clock: Clock;
  readonly cloud: Pick<OpenStack, "readServer" | "catalog">;
  readonly heat: HeatStacks;
  readonly cluster: Pick<ClusterPort, "listNodes" | "deleteNode">;
  readonly journal: Pick<JournalPort, "readAll">;
  readonly etcd: Pick<EtcdPort, "read">;
  readonly ledger: Ledger;
  readonly drains: Drains;
}
