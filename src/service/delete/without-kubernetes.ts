/** Deletes a pool while Kubernetes is out of reach, and so without its journal, the lock or any hook. */
import { waitingProgress } from "../../engine/decide/progress.ts";
import { RolloutError } from "../../lib/errors.ts";
import type { ProgressObserver } from "../../engine/goal.ts";
import type { Group } from "../../engine/model/cloud.ts";
import type { Clock, PoolDriver } from "../../engine/ports.ts";
import type { Cluster, DriverPlugin, DriverPool } from "../../drivers/plugin.ts";
import { kubernetesRequiredError } from "./on-delete.ts";
import type { DeleteRequest } from "../requests.ts";
import type { ClusterReader } from "../connection/cluster-reader.ts";
import { sleep } from "../../lib/clock.ts";

const POLL_MS = 2000;
const TIMEOUT_MS = 20 * 60_000;

interface GroupRemoval {
  readonly signal: AbortSignal | undefined;
  readonly pool: string;
  readonly groups: readonly string[];
  readonly plugin: DriverPlugin;
  readonly driver: PoolDriver;
  readonly clock: Clock;
}

const isEmptied = ({ members, size, status }: Group): boolean =>
  members.length === 0 && (status === "deleting" || (size === 0 && status === "stable"));

export interface CloudOnlyDelete {
  readonly reader: ClusterReader;
  readonly cluster: Cluster;
  readonly pool: DriverPool;
  /** This error says why Kubernetes is out of reach. */
  readonly kubernetesError: RolloutError;
  /** Returns false for a group that has passed to another owner. */
  readonly isOwn: (group: string) => boolean;
  /** Throws unless these credentials would see the pool's servers, if it had any. */
  readonly confirmEmpty: () => Promise<void>;
  readonly clock: Clock;
  readonly signal: AbortSignal | undefined;
}

export async function deleteWithoutKubernetes(
  { reader, cluster, pool, kubernetesError, isOwn, confirmEmpty, clock, signal }: CloudOnlyDelete,
  request: DeleteRequest,
  observer: ProgressObserver,
): Promise<void> {
  const { name, onDelete } = request.spec;
  const plugin = reader.drivers.named(pool.driver);
  // Only the journal could then tell which servers to remove.
  if (!request.groups && onDelete !== "retain") {
    throw kubernetesRequiredError(
      kubernetesError,
      `retain, and remove the pool's ${plugin.manual.removePool}`,
      onDelete,
    );
  }
  if (onDelete === "drain") {
    throw kubernetesRequiredError(
      kubernetesError,
      "force (remove the servers undrained) or retain (leave them running)",
    );
  }
  observer.notice(
    "warning",
    `Pool ${name} is deleted without Kubernetes, so no hook runs and its record stays behind. ` +
      `If the cluster lives on, run "kubectl delete configmap -n kube-system node-rollout-${name}".\n${kubernetesError.message}`,
    "CleanupIncomplete",
  );
  if (onDelete !== "force") return;
  const groups = (request.groups ?? []).filter(isOwn);
  const driver = await (await reader.session(pool.driver)).openCluster(cluster);
  driver.registerPools?.([pool]);
  const view = await driver.observe([]);
  // A cluster that the cloud lists shows that the credentials are the right ones. Without one, only the servers do.
  if (cluster.standalone && groups.length > 0 && !groups.some((group) => view.groups.has(group))) await confirmEmpty();
  signal?.throwIfAborted();
  await removeGroups({ pool: name, groups, plugin, driver, clock, signal }, [...view.groups.values()], observer);
}

async function removeGroups(removal: GroupRemoval, all: readonly Group[], observer: ProgressObserver): Promise<void> {
  const { pool, groups, plugin, driver } = removal;
  const own = all.filter(({ name, controlPlane }) => groups.includes(name) && !controlPlane);
  const stuck = own.find((group) => !group.can.delete && !group.can.reachZero && group.size > 0);
  if (stuck) {
    throw new RolloutError(
      "UnsupportedByDriver",
      `${plugin.title} can neither delete nor empty node group ${stuck.name}. Set onDelete to retain.`,
    );
  }
  for (const group of own) await (group.can.delete ? driver.delete(group) : driver.empty(group));
  // Such a group may come from a killed run, but it may also have passed to another pool by a rename.
  for (const other of all.filter((group) => group.madeFor === pool && !own.includes(group))) {
    observer.notice(
      "warning",
      `Node group ${other.name} was made for a pool named ${pool}, but is not known to be this one's, so it stays. ` +
        `If nothing uses it, remove it with "${plugin.manual.delete}".`,
      "CleanupIncomplete",
    );
  }
  await waitUntilEmptied({ ...removal, groups: own.map(({ name }) => name) }, observer);
}

async function waitUntilEmptied(
  { groups, plugin, driver, clock, signal }: GroupRemoval,
  observer: ProgressObserver,
): Promise<void> {
  const deadline = clock.now() + TIMEOUT_MS;
  let shown: string | undefined;
  for (;;) {
    const view = await driver.observe([]);
    const left = groups.flatMap((name) => view.groups.get(name) ?? []).find((group) => !isEmptied(group));
    if (!left) return;
    if (left.status === "failed" || clock.now() >= deadline) {
      throw new RolloutError(
        "ServerDeleting",
        `${plugin.title} has not removed the servers of node group ${left.name} (${left.statusReason ?? left.status}). ` +
          `Look at it with "${plugin.manual.show}", and then delete the pool again.`,
      );
    }
    if (shown !== left.name) {
      observer.progress({
        ...waitingProgress("ServerDeleting", `the servers of node group ${left.name} to go`),
        phase: "removing",
      });
    }
    shown = left.name;
    await sleep(clock, POLL_MS, signal);
    signal?.throwIfAborted();
  }
}
