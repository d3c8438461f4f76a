/** Changes a cluster's MachineDeployments for the engine. */
import {
  DELETE_MACHINE_ANNOTATION,
  MACHINE,
  MACHINE_DEPLOYMENT,
  MACHINE_HEALTH_CHECK,
  type RawMachine,
  type RawMachineDeployment,
  type RawMachineHealthCheck,
  SKIP_DETACH_ANNOTATION,
  SKIP_DRAIN_ANNOTATION,
} from "../../clients/cluster-api/objects.ts";
import { ignoring, isNotFound } from "../../clients/kubernetes/http/errors.ts";
import { type Deletable, deleteByUid, type Patchable } from "../../clients/kubernetes/objects.ts";
import type { CloudView, Group, Member, SizeRange } from "../../engine/model/cloud.ts";
import type { Node } from "../../engine/model/cluster.ts";
import type { GroupRequest } from "../../engine/ports.ts";
import { patchWithRetry } from "../../clients/kubernetes/patch.ts";
import { RolloutError, transientError } from "../../lib/errors.ts";
import type { ClusterDriver, DriverPool } from "../plugin.ts";
import { rangeAnnotations } from "./autoscaler.ts";
import { deleteCopies, unmarkMachines } from "./clean-up.ts";
import { generationObjects } from "./generation.ts";
import { OUR_VALUE } from "./marks.ts";
import { describeCondition, isDeleting, memberIdOf, memberOf } from "./members.ts";
import { deploymentsOf, imagePathsOf, sourceOf } from "./pools.ts";
import type { ClusterObjects, Deployment, Machine, ObjectReader } from "./reader.ts";
import { isPaused, unavailableReason, viewOf } from "./view.ts";

const machinesAmong = ({ machines }: Deployment, members: readonly Member[]): Machine[] =>
  machines.filter((machine) => members.some(({ id }) => id === memberIdOf(machine)));

/** Returns why lowering the replicas might take other Machines than the chosen ones. */
function inexactReason(deployment: Deployment, group: Group, chosen: readonly Machine[]): string | undefined {
  const { raw, machines } = deployment;
  const isUnchanged =
    [raw.spec.replicas, machines.length, machinesAmong(deployment, group.members).length].every(
      (count) => count === group.size,
    ) && !machines.some(isDeleting);
  if (!isUnchanged) return "it has changed since it was read";
  const marked = machines.find(
    (machine) =>
      !chosen.includes(machine) &&
      ![undefined, OUR_VALUE].includes(machine.raw.metadata.annotations?.[DELETE_MACHINE_ANNOTATION]),
  );
  return (
    marked &&
    `Machine ${marked.raw.metadata.name} would go first. Remove its annotation ${DELETE_MACHINE_ANNOTATION}, or delete it`
  );
}

export class ClusterApiDriver implements ClusterDriver {
  readonly #reader: ObjectReader;
  readonly #readNode: (name: string) => Promise<Node | undefined>;
  readonly #pools = new Map<string, DriverPool>();
  #lastRead: ClusterObjects | undefined;

  constructor(reader: ObjectReader, readNode: (name: string) => Promise<Node | undefined>) {
    this.#reader = reader;
    this.#readNode = readNode;
  }

  registerPools(pools: readonly DriverPool[]): void {
    for (const pool of pools)
      if (pool.specs.length > 0 || !this.#pools.has(pool.name)) this.#pools.set(pool.name, pool);
  }

  async observe(nodes: readonly Node[]): Promise<CloudView> {
    return viewOf(await this.#read(), nodes, [...this.#pools.values()]);
  }

  async create(request: GroupRequest): Promise<void> {
    const { cluster, deployments } = await this.#reader.read();
    if (deployments.some(({ group }) => group === request.name)) return;
    const pool = this.#pools.get(request.pool);
    const source = pool && sourceOf(pool, deployments);
    const { infrastructure, bootstrap } = source ? await this.#reader.readTemplates(source.raw) : {};
    if (!source || !infrastructure) {
      const message = `Pool ${request.pool} has no MachineDeployment left to copy. Name one in clusterApi.copyOf.`;
      throw new RolloutError("UnresolvedReference", message);
    }
    throwIfUnavailable(unavailableReason(cluster, []));
    const healthChecks = await this.#reader.list<RawMachineHealthCheck>(MACHINE_HEALTH_CHECK);
    const belongsToPool = deploymentsOf(pool, deployments).includes(source);
    const copied = { deployment: source.raw, infrastructure, bootstrap, healthChecks, belongsToPool };
    for (const { kind, manifest } of generationObjects(copied, request))
      await this.#reader.client.create(kind, this.#reader.cluster.namespace, manifest);
  }

  async grow(group: Group, size: number): Promise<void> {
    const { raw } = (await this.#readForWrite(group)) ?? {};
    if (!raw) throw transientError("ConcurrentChange", `Node group ${group.name} has just been deleted.`);
    await patchWithRetry(this.#deployment(raw), raw, ({ spec: { replicas = 0 } }) =>
      replicas < size ? { spec: { replicas: size } } : undefined,
    );
  }

  /** Cluster API deletes the marked Machines first, so as many marks as the replicas fall by take exactly those. */
  async remove(group: Group, members: readonly Member[]): Promise<void> {
    const refusal = (why: string): RolloutError =>
      transientError("ConcurrentChange", `No Machine of node group ${group.name} was removed, because ${why}.`);
    const deployment = await this.#readForWrite(group);
    if (!deployment) throw refusal("it has just been deleted");
    const chosen = machinesAmong(deployment, members);
    const reason = inexactReason(deployment, group, chosen);
    if (reason !== undefined) throw refusal(reason);
    await unmarkMachines(
      this.#reader,
      deployment.machines.filter((machine) => !chosen.includes(machine)),
    );
    await this.#annotate(chosen, [DELETE_MACHINE_ANNOTATION]);
    const shrink = ({ spec }: RawMachineDeployment): { spec: object } => {
      if (spec.replicas !== group.size) throw refusal("its size has just changed");
      return { spec: { replicas: group.size - chosen.length } };
    };
    await patchWithRetry(this.#deployment(deployment.raw), deployment.raw, shrink);
    await this.#skipDrain(chosen);
  }

  async empty(group: Group): Promise<void> {
    const deployment = await this.#readForWrite(group);
    if (!deployment) return;
    await this.#deployment(deployment.raw).patch({ spec: { replicas: 0 } });
    await this.#skipDrain(machinesAmong(deployment, group.members));
  }

  async delete(group: Group): Promise<void> {
    const deployment = await this.#readForWrite(group);
    if (!deployment) return;
    await deleteByUid(this.#deployment(deployment.raw), deployment.raw.metadata.uid);
    await this.#skipDrain(machinesAmong(deployment, group.members));
    await deleteCopies(this.#reader, [deployment], (name) => name === group.name);
  }

  /** A MachineSet replaces a Machine that is deleted. */
  async retry(group: Group, failed: readonly Member[]): Promise<void> {
    const deployment = await this.#readForWrite(group);
    const machines = deployment ? machinesAmong(deployment, failed) : [];
    await Promise.all(machines.map(({ raw }) => deleteByUid(this.#machine(raw), raw.metadata.uid)));
  }

  async setRange(group: Group, range: SizeRange | undefined): Promise<void> {
    const deployment = (await this.#reader.read()).deployments.find((each) => each.group === group.name);
    if (deployment)
      await this.#deployment(deployment.raw).patch({ metadata: { annotations: rangeAnnotations(range) } });
  }

  rebuildServer(): Promise<void> {
    return Promise.reject(new RolloutError("UnsupportedByDriver", "Cluster API cannot rebuild a server."));
  }

  rebootServer(): Promise<void> {
    return Promise.reject(new RolloutError("UnsupportedByDriver", "Cluster API cannot reboot a server."));
  }

  stopServer(): Promise<void> {
    return Promise.reject(
      new RolloutError("UnsupportedByDriver", "Cluster API cannot stop a server. Stop it in the cloud."),
    );
  }

  startServer(): Promise<void> {
    return Promise.reject(new RolloutError("UnsupportedByDriver", "Cluster API cannot start a server."));
  }

  async readServer(id: string): Promise<Member | undefined> {
    const machine = await this.#readMachine(id);
    const nodeName = machine?.raw.status?.nodeRef?.name;
    const node = nodeName === undefined ? undefined : await this.#readNode(nodeName);
    return machine && memberOf(machine, () => node, imagePathsOf([...this.#pools.values()]));
  }

  /** Only the cloud has a server's console, so the Machine's conditions stand in for it. */
  async consoleLog(id: string): Promise<string> {
    const conditions = (await this.#readMachine(id))?.raw.status?.conditions ?? [];
    return conditions.map((condition) => `${condition.status} ${describeCondition(condition)}`).join("\n");
  }

  async #readMachine(id: string): Promise<Machine | undefined> {
    return (await this.#read()).machines.find((machine) => memberIdOf(machine) === id);
  }

  /**
   * No Machine comes or goes while its Cluster is paused. But `clusterctl move` then deletes the objects of servers
   * that go on running, so the last reading stands.
   */
  async #read(): Promise<ClusterObjects> {
    const objects = await this.#reader.read();
    const { cluster } = objects;
    this.#lastRead = this.#lastRead && isPaused(cluster) ? { ...this.#lastRead, cluster } : objects;
    return this.#lastRead;
  }

  /** A write during a pause would take effect much later, when the nodes may no longer be drained. */
  async #readForWrite({ name }: Group): Promise<Deployment | undefined> {
    const { cluster, deployments } = await this.#reader.read();
    const deployment = deployments.find(({ group }) => group === name);
    throwIfUnavailable(unavailableReason(cluster, deployment ? [deployment] : []));
    return deployment;
  }

  /**
   * The engine has decided that these nodes may go. Cluster API's own drain would wait for the pods that it was told to
   * leave. The annotations come after the deletion, so that no kill leaves them on a Machine that stays.
   */
  #skipDrain(machines: readonly Machine[]): Promise<void> {
    // A Machine that somebody else had deleted before was never checked, so Cluster API has to finish its drain.
    return this.#annotate(
      machines.filter((machine) => !isDeleting(machine)),
      [SKIP_DRAIN_ANNOTATION, SKIP_DETACH_ANNOTATION],
    );
  }

  async #annotate(machines: readonly Machine[], keys: readonly string[]): Promise<void> {
    const annotations = Object.fromEntries(keys.map((key) => [key, OUR_VALUE]));
    await Promise.all(
      machines.map(({ raw }) => this.#machine(raw).patch({ metadata: { annotations } }).catch(ignoring(isNotFound))),
    );
  }

  #deployment({ metadata }: RawMachineDeployment): Patchable<RawMachineDeployment> & Deletable {
    return this.#reader.client.object(MACHINE_DEPLOYMENT, this.#reader.cluster.namespace, metadata.name);
  }

  #machine({ metadata }: RawMachine): Patchable<RawMachine> & Deletable {
    return this.#reader.client.object(MACHINE, this.#reader.cluster.namespace, metadata.name);
  }
}

function throwIfUnavailable(reason: string | undefined): void {
  if (reason !== undefined) throw transientError("CloudOperationPending", `${reason}.`);
}
