/** Whether a new node's DaemonSet pods work, judged beside those of the old nodes. */
import { expectedDaemons } from "../landing/daemons.ts";
import { remembered } from "../memo.ts";
import type { Node, Pod } from "../model/cluster.ts";
import { isHealthy, isLive, podId } from "../model/pods.ts";
import type { Pool } from "./pool.ts";
import { isUp, type Server } from "./roster.ts";

export interface Doubt {
  /** Completes "the node is not proven, as…". */
  readonly text: string;
  readonly pod?: Pod | undefined;
}

const describe = (pod: Pod, state: string): Doubt => ({
  text: `pod ${podId(pod)} of ${pod.owner?.id ?? ""} ${state}${pod.trouble ? ` (${pod.trouble})` : ""}`,
  pod,
});

/** Some of the pool's servers, and by DaemonSet the pods on them. */
interface Witnesses {
  readonly accepts: (server: Server) => boolean;
  readonly pods: Map<string, Pod[]>;
}

export class DaemonHealth {
  readonly #pool: Pool;
  readonly #old: Witnesses = { accepts: ({ established }) => established, pods: new Map() };
  readonly #trusted: Witnesses = { accepts: ({ standing }) => standing !== "proving", pods: new Map() };

  constructor(pool: Pool) {
    this.#pool = pool;
  }

  /** A DaemonSet that works on none of the nodes in service says nothing about the new one. */
  beforeProof(node: Node): Doubt | undefined {
    const { snapshot, operation } = this.#pool;
    const pods = [...snapshot.cluster.loadOf(node.name).nodeBound];
    for (const { id } of expectedDaemons(snapshot.cluster, node)) {
      const own = pods.filter(({ owner }) => owner?.id === id);
      if (own.some(isHealthy) || id in operation.degraded) continue;
      const old = this.#podsOn(this.#trusted, id);
      if (old.length > 0 && !old.some(isHealthy)) continue;
      return own[0] ? describe(own[0], "is not Ready") : { text: `${id} has no pod on it` };
    }
    return undefined;
  }

  /** A pod that crashes here while the same revision runs on an old node. One that is being updated is no fault. */
  afterProof(node: Node): Doubt | undefined {
    const { snapshot, plan } = this.#pool;
    for (const pod of snapshot.cluster.loadOf(node.name).nodeBound) {
      if (pod.restarts === 0 || !isLive(pod)) continue;
      const isLooping = !plan.hasCome(snapshot.traffic.loopingUntil.get(pod.uid) ?? 0);
      const worksOnOld = (other: Pod): boolean => other.revision === pod.revision && isHealthy(other);
      if ((isLooping || !pod.ready) && this.#podsOn(this.#old, pod.owner?.id ?? "").some(worksOnOld)) {
        return describe(pod, "keeps crashing");
      }
    }
    return undefined;
  }

  #podsOn(witnesses: Witnesses, daemonSetId: string): Pod[] {
    const { snapshot, roster } = this.#pool;
    return remembered(witnesses.pods, daemonSetId, () => {
      const servers = [...roster.leaving, ...roster.staying].filter(witnesses.accepts);
      const names = new Set(servers.filter(isUp).map(({ node }) => node.name));
      const pods = [...(snapshot.cluster.replicas.get(daemonSetId)?.pods ?? [])];
      return pods.filter(({ nodeName = "" }) => names.has(nodeName));
    });
  }
}
