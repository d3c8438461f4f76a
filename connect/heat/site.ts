import type { HeatStacks } from "../../openstack/heat-stacks.ts";
import type { OpenStack } from "../../openstack/index.ts";
import type { Observer } from "../../rollout/goal.ts";
import type { Clock, ClusterPort, EtcdPort, JournalPort } from "../../rollout/ports.ts";
import type { HeatSettings } from "../../rollout/spec/heat.ts";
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
