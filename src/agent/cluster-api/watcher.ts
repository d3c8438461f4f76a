import type { ProgressObserver } from "../../engine/goal.ts";
import type { Member } from "../../engine/model/cloud.ts";
import type { Node, Taint } from "../../engine/model/cluster.ts";
import type { Clock, ClusterPort, JournalPort } from "../../engine/ports.ts";
import { type Problem, problemOf } from "../../lib/errors.ts";
import type { DrainManager } from "../drains/drain-manager.ts";
import type { NodeLedger } from "../drains/node-ledger.ts";
import type { PollResult } from "../drains/polling.ts";
import { poolRemoving } from "../drains/pool-removals.ts";
import type { ClusterMachines } from "./cluster-machines.ts";
import { decide, type ObservedMachine, type ServerNode, type Step } from "./decide.ts";
import type { DrainedMachine } from "./ledger.ts";
import { isHeld, type Machine, nodeOfMachine } from "./machine.ts";

/** This keeps moved pods off a node that awaits its turn. A deletion cannot be undone, so the taint never comes off. */
const DELETED_TAINT: Taint = { key: "node-rollout/machine-deleted", effect: "PreferNoSchedule" };

export interface MachineCounts {
  readonly hooked: number;
  /** These are deleted, and wait at the hook. */
  readonly held: number;
  readonly draining: number;
  /** The last drain of these has failed. */
  readonly blocked: number;
}

export type ClusterApiState = MachineCounts & PollResult;

export interface MachineWatcherDependencies {
  readonly maxDraining: number;
  readonly observer: ProgressObserver;
  readonly clock: Pick<Clock, "now">;
  readonly machines: Pick<ClusterMachines, "readCluster" | "list" | "addHook" | "removeHook" | "releaseDrained">;
  readonly cluster: Pick<ClusterPort, "listNodes" | "patchNode">;
  readonly journal: Pick<JournalPort, "readAll">;
  /** Returns when the node's Ready condition last changed. */
  readonly readReadyChange: (node: string) => Promise<number | undefined>;
  readonly ledger: Pick<NodeLedger<DrainedMachine>, "read" | "put" | "remove">;
  readonly drains: Pick<DrainManager, "running" | "get" | "ensureDrain" | "cancel" | "undo">;
}

const namesServer = (node: Node | undefined): node is ServerNode => node?.serverId !== undefined;

/** The server counts as running for as long as it is drained. The watcher cancels the drain of one that dies. */
const serverOf = ({ name }: Machine, { serverId, addresses }: ServerNode): Member => ({
  id: serverId,
  name,
  status: "running",
  imageId: undefined,
  fault: undefined,
  addresses,
});

/** Each poll starts from what the Machines and the ledger say, so a watcher that takes over needs nothing else. */
export class MachineWatcher {
  readonly #deps: MachineWatcherDependencies;
  /** This holds, by the Machine's uid, the wait that was last logged. */
  readonly #loggedWaits = new Map<string, string>();
  /** These servers' drains are being undone. */
  readonly #undoing = new Set<string>();
  readonly #errors: Problem[] = [];
  #counts: MachineCounts = { hooked: 0, held: 0, draining: 0, blocked: 0 };

  constructor(deps: MachineWatcherDependencies) {
    this.#deps = deps;
  }

  /** Never rejects. */
  async reconcile(): Promise<ClusterApiState> {
    await this.#catchAndRecord(this.#reconcile());
    const [problem] = this.#errors.splice(0);
    return { ...this.#counts, error: problem?.message, errorReason: problem?.reason };
  }

  async #reconcile(): Promise<void> {
    const { machines: source, drains, clock, maxDraining } = this.#deps;
    const listed = await source.list();
    // The Cluster is read last. If it has been moved away, the list is empty although every server still runs.
    const cluster = await source.readCluster();
    const [nodes, journals] = listed.some(isHeld)
      ? await Promise.all([this.#deps.cluster.listNodes(), this.#deps.journal.readAll()])
      : [[], new Map<string, string>()];
    const machines = await Promise.all(listed.map((machine) => this.#observe(machine, nodes, journals)));
    const steps = [...decide({ cluster, machines, maxDraining, now: clock.now() })];
    const leaving = steps.filter(([, { kind }]) => kind === "drain" || kind === "wait").map(([machine]) => machine);
    await Promise.all(leaving.map((machine) => this.#catchAndRecord(this.#taint(machine))));
    // The first write creates the ledger, so drains start one after another.
    for (const [machine, step] of steps) {
      if (step.kind === "drain") await this.#catchAndRecord(this.#drain(machine, step.node));
    }
    await Promise.all(steps.map(([machine, step]) => this.#catchAndRecord(this.#apply(machine, step))));
    for (const uid of this.#loggedWaits.keys()) {
      if (!leaving.some((machine) => machine.uid === uid)) this.#loggedWaits.delete(uid);
    }
    await this.#endDrains(machines, leaving);
    this.#counts = {
      hooked: machines.filter(({ hasHook }) => hasHook).length,
      held: leaving.length,
      draining: drains.running,
      blocked: leaving.filter(({ drain }) => drain?.failureReasons.length).length,
    };
  }

  async #observe(
    machine: Machine,
    nodes: readonly Node[],
    journals: ReadonlyMap<string, string>,
  ): Promise<ObservedMachine> {
    const node = isHeld(machine) ? nodeOfMachine(machine, nodes) : undefined;
    if (!namesServer(node)) return machine;
    const unreachableSince = node.unreachable ? await this.#deps.readReadyChange(node.name) : undefined;
    const drain = this.#deps.drains.get(node.serverId);
    const removingPool = poolRemoving(node.serverId, journals);
    return { ...machine, node, removingPool, unreachableSince, drain: drain && { ...drain } };
  }

  async #taint({ node }: ObservedMachine): Promise<void> {
    if (!node || node.taints.some(({ key }) => key === DELETED_TAINT.key)) return;
    await this.#deps.cluster.patchNode(node, { taints: [...node.taints, DELETED_TAINT] });
  }

  async #drain(machine: ObservedMachine, node: ServerNode): Promise<void> {
    const { drains, ledger, observer } = this.#deps;
    const target = { serverId: node.serverId, node: node.name };
    if (machine.drain?.state === "done") drains.cancel(node.serverId);
    if (!machine.drain) {
      await ledger.put({ version: 1, machineUid: machine.uid, ...target });
      observer.notice("info", `Draining node ${node.name}, as its Machine ${machine.name} is being deleted.`);
    }
    drains.ensureDrain({ ...target, server: serverOf(machine, node) });
  }

  async #apply(machine: ObservedMachine, step: Step): Promise<void> {
    const { machines, observer } = this.#deps;
    if (step.kind === "wait") this.#wait(machine, step);
    if (step.kind === "addHook") await machines.addHook(machine);
    if (step.kind === "releaseDrained") {
      await machines.releaseDrained(machine);
      observer.notice("info", `Removed the hook of Machine ${machine.name}: its node is drained.`);
    }
    if (step.kind === "removeHook") {
      await machines.removeHook(machine);
      const text = `Removed the hook of Machine ${machine.name}: ${step.cause}.`;
      if (!step.warning) observer.notice("info", text);
      else observer.notice("warning", `${text} Cluster API now removes it, with any data on its disks.`, step.warning);
    }
  }

  #wait({ name, uid, node, drain }: ObservedMachine, { reason, text }: Extract<Step, { kind: "wait" }>): void {
    // The wait may be long, so the node is checked afresh after it.
    if (node && drain?.state === "done") this.#deps.drains.cancel(node.serverId);
    if (this.#loggedWaits.get(uid) !== text)
      this.#deps.observer.notice("info", `Machine ${name} waits for ${text}.`, reason);
    this.#loggedWaits.set(uid, text);
  }

  /** Stops the drains of Machines that are no longer held, and removes what is left of them once those are gone. */
  async #endDrains(machines: readonly Machine[], leaving: readonly Machine[]): Promise<void> {
    const { drains, ledger } = this.#deps;
    for (const entry of await ledger.read()) {
      const isListed = ({ uid }: Machine): boolean => uid === entry.machineUid;
      if (!leaving.some(isListed)) drains.cancel(entry.serverId);
      if (machines.some(isListed) || this.#undoing.has(entry.serverId)) continue;
      this.#undoing.add(entry.serverId);
      // An undo may wait for the cluster's lock, whose holder may in turn wait for a later poll to release a Machine.
      const undoing = drains.undo(entry).then(() => ledger.remove(entry));
      void this.#catchAndRecord(undoing).then(() => this.#undoing.delete(entry.serverId));
    }
  }

  /** An error with one Machine must not hold up the others. */
  #catchAndRecord(work: Promise<void>): Promise<void> {
    return work.catch((error: unknown) => void this.#errors.push(problemOf(error)));
  }
}
