/** Removes what a generation or a killed run has left in the management cluster, and keeps a generation's labels current. */
import {
  DELETE_MACHINE_ANNOTATION,
  kindOf,
  MACHINE,
  MACHINE_HEALTH_CHECK,
  type RawResource,
  type RawTemplate,
} from "../../clients/cluster-api/objects.ts";
import { ignoring, isNotFound } from "../../clients/kubernetes/http/errors.ts";
import { deleteByUid } from "../../clients/kubernetes/objects.ts";
import { patchWithRetry } from "../../clients/kubernetes/patch.ts";
import type { Journal } from "../../engine/journal.ts";
import { hasSameKeyAndEffect, POOL_LABEL } from "../../engine/model/node-state.ts";
import type { DriverPool } from "../plugin.ts";
import { GENERATION_LABEL, objectNameOf, OUR_VALUE } from "./marks.ts";
import { isDeleting } from "./members.ts";
import { deploymentsOf } from "./pools.ts";
import { type Deployment, distinctKinds, type Machine, type ObjectReader, templateReferencesOf } from "./reader.ts";
import { isKubeadm, withRegistration } from "./registration.ts";

/** A run that was killed between marking Machines and lowering the replicas has left its marks. */
export async function unmarkMachines({ client, cluster }: ObjectReader, machines: readonly Machine[]): Promise<void> {
  const marked = machines.filter(({ raw }) => raw.metadata.annotations?.[DELETE_MACHINE_ANNOTATION] === OUR_VALUE);
  const patch = { metadata: { annotations: { [DELETE_MACHINE_ANNOTATION]: null } } };
  await Promise.all(
    marked.map(({ raw }) =>
      client.object(MACHINE, cluster.namespace, raw.metadata.name).patch(patch).catch(ignoring(isNotFound)),
    ),
  );
}

/**
 * Deletes the templates and health checks of the unused generations, among the kinds that these MachineDeployments use.
 * Cluster API makes the Cluster an owner of each, so Kubernetes would not collect them with their MachineDeployment.
 */
export async function deleteCopies(
  reader: ObjectReader,
  deployments: readonly Deployment[],
  isUnused: (group: string, pool: string | undefined) => boolean,
): Promise<void> {
  const { client, cluster } = reader;
  const all = await reader.read();
  const used = all.deployments.flatMap((each) => (isDeleting(each) ? [] : templateReferencesOf(each.raw)));
  const kinds = [MACHINE_HEALTH_CHECK, ...distinctKinds(deployments.flatMap(({ raw }) => templateReferencesOf(raw)))];
  for (const kind of kinds) {
    for (const { metadata } of await reader.list<RawResource>(kind)) {
      const { [GENERATION_LABEL]: group, [POOL_LABEL]: pool } = metadata.labels ?? {};
      const isOurs = group !== undefined && metadata.name.replace(/\.\d+$/, "") === objectNameOf(cluster.name, group);
      // Somebody may have pointed another MachineDeployment at one of our templates.
      const isReferenced = used.some((reference) => reference.kind === kind.kind && reference.name === metadata.name);
      if (isOurs && !isReferenced && isUnused(group, pool))
        await deleteByUid(client.object(kind, cluster.namespace, metadata.name), metadata.uid);
    }
  }
}

/** Labels and taints change in place. Cluster API replaces no Machine when their bootstrap template is edited. */
async function updateRegistration(reader: ObjectReader, deployment: Deployment, journal: Journal): Promise<void> {
  const { inherited, settled, pool } = journal;
  const { bootstrap } = await reader.readTemplates(deployment.raw);
  if (!settled || !isKubeadm(bootstrap) || bootstrap.metadata.name !== deployment.raw.metadata.name) return;
  const kept = inherited.taints.filter((taint) => !settled.taints.some((other) => hasSameKeyAndEffect(taint, other)));
  const nodeLabels = { ...inherited.nodeLabels, ...settled.nodeLabels, [POOL_LABEL]: pool };
  const object = reader.client.object<RawTemplate>(
    kindOf(bootstrap),
    reader.cluster.namespace,
    bootstrap.metadata.name,
  );
  await patchWithRetry(object, bootstrap, (current) => {
    const { spec, annotations } = withRegistration(current, { nodeLabels, taints: [...kept, ...settled.taints] });
    return { metadata: { annotations }, spec: { template: { spec } } };
  });
}

/** `journal` is the pool's after a run that has come to its end, and is undefined if the pool is gone. */
export async function cleanUpPool(reader: ObjectReader, pool: DriverPool, journal: Journal | undefined): Promise<void> {
  const { deployments } = await reader.read();
  const own = deploymentsOf(pool, deployments);
  const settled = own.filter(({ machines, raw }) => machines.length === raw.spec.replicas);
  await unmarkMachines(
    reader,
    settled.flatMap(({ machines }) => machines),
  );
  const exists = (name: string): boolean => deployments.some(({ group }) => group === name);
  await deleteCopies(reader, deployments, (group, madeFor) => madeFor === pool.name && !exists(group));
  const current = deployments.find(({ group }) => group === journal?.settled?.group);
  if (journal && current?.pool !== undefined) await updateRegistration(reader, current, journal);
}
