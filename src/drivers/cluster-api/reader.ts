/** Reads one cluster's objects from the management cluster. */
import type { ManagementClient } from "../../clients/cluster-api/index.ts";
import {
  CLUSTER,
  CLUSTER_NAME_LABEL,
  DEPLOYMENT_NAME_LABEL,
  type Kind,
  kindOf,
  MACHINE,
  MACHINE_DEPLOYMENT,
  type RawCluster,
  type RawMachine,
  type RawMachineDeployment,
  type RawReference,
  type RawResource,
  type RawTemplate,
} from "../../clients/cluster-api/objects.ts";
import type { ObjectRef } from "../../clients/kubernetes/objects.ts";
import { AsyncCache } from "../../lib/async-cache.ts";
import { RolloutError } from "../../lib/errors.ts";
import { marksOf } from "./marks.ts";

export interface Machine {
  readonly raw: RawMachine;
  readonly infrastructure: RawResource | undefined;
}

/** A template is undefined if it has been deleted. */
export interface Templates {
  readonly infrastructure: RawTemplate | undefined;
  readonly bootstrap: RawTemplate | undefined;
}

export interface Deployment extends Templates {
  readonly raw: RawMachineDeployment;
  /** The name under which the engine knows it. */
  readonly group: string;
  /** The pool that made it. */
  readonly pool: string | undefined;
  readonly machines: readonly Machine[];
}

export interface ClusterObjects {
  readonly cluster: RawCluster;
  readonly deployments: readonly Deployment[];
  /** Also those of the control plane. */
  readonly machines: readonly Machine[];
}

export const distinctKinds = (references: readonly RawReference[]): Kind[] => [
  ...new Map(references.map((reference) => [reference.kind, kindOf(reference)])).values(),
];

export function templateReferencesOf({ spec }: RawMachineDeployment): RawReference[] {
  const { infrastructureRef, bootstrap } = spec.template.spec;
  return [infrastructureRef, bootstrap.configRef ?? []].flat();
}

const deploymentNameOf = ({ metadata }: RawMachine): string | undefined => metadata.labels?.[DEPLOYMENT_NAME_LABEL];

export class ObjectReader {
  readonly client: ManagementClient;
  readonly cluster: ObjectRef;
  readonly #templates = new AsyncCache<Templates>();

  constructor(client: ManagementClient, cluster: ObjectRef) {
    this.client = client;
    this.cluster = cluster;
  }

  /** Lists the objects of a kind that have this cluster's label. */
  list<Raw>(kind: Kind): Promise<Raw[]> {
    return this.client.list(kind, this.cluster.namespace, `${CLUSTER_NAME_LABEL}=${this.cluster.name}`);
  }

  async read(): Promise<ClusterObjects> {
    const { namespace, name } = this.cluster;
    const [deployments, machines] = await Promise.all([
      this.list<RawMachineDeployment>(MACHINE_DEPLOYMENT),
      this.#readMachines(),
    ]);
    // The Cluster is read last. If it has been moved away, the lists are empty although every server still runs.
    const cluster = await this.client.object<RawCluster>(CLUSTER, namespace, name).read();
    if (!cluster) {
      const message = `Cluster ${namespace}/${name} is no longer at ${this.client.server}. If it was moved, give the new managementKubeconfig.`;
      throw new RolloutError("ClusterNotFound", message);
    }
    const byDeployment = Map.groupBy(machines, ({ raw }) => deploymentNameOf(raw));
    const completed = deployments.map(async (raw) => ({
      raw,
      ...marksOf(name, raw),
      // A change to a generation's template takes a new name, so that Cluster API notices it.
      ...(await this.#templates.get(JSON.stringify(templateReferencesOf(raw)), () => this.readTemplates(raw))),
      machines: byDeployment.get(raw.metadata.name) ?? [],
    }));
    return { cluster, machines, deployments: await Promise.all(completed) };
  }

  async #readMachines(): Promise<Machine[]> {
    const machines = await this.list<RawMachine>(MACHINE);
    const references = machines.filter(deploymentNameOf).map(({ spec }) => spec.infrastructureRef);
    const lists = await Promise.all(distinctKinds(references).map((kind) => this.list<RawResource>(kind)));
    const byName = new Map(lists.flat().map((each) => [`${each.kind}/${each.metadata.name}`, each]));
    return machines.map((raw) => {
      const { kind, name } = raw.spec.infrastructureRef;
      return { raw, infrastructure: byName.get(`${kind}/${name}`) };
    });
  }

  /** Reads them afresh. */
  async readTemplates(deployment: RawMachineDeployment): Promise<Templates> {
    const [infrastructure, bootstrap] = await Promise.all(
      templateReferencesOf(deployment).map((reference) =>
        this.client.object<RawTemplate>(kindOf(reference), this.cluster.namespace, reference.name).read(),
      ),
    );
    return { infrastructure, bootstrap };
  }
}
