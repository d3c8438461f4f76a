import { isDaemon, isReady, type Pod } from "../../sandbox/cluster/index.ts";
import { isUsable } from "../../sandbox/cluster/kinds.ts";
import type { Sandbox } from "../../sandbox/index.ts";
import { longestChain } from "../floor.ts";
import type { Mix } from "../mixes.ts";
import type { Milestone } from "../results.ts";

const REQUEST = "server requested";
const NODE_READY = "new node Ready";

/** Where the seconds go: the first and last of each kind of event, and every step of the longest budget chain. */
export class Timeline {
  readonly #moments = new Map<string, Map<string, number>>();

  constructor({ servers, cluster }: Sandbox, mix: Mix) {
    const old = new Set([...cluster.pods.list(), ...cluster.nodes.list()].map(({ metadata }) => metadata.uid));
    const { name: app, namespace = "default" } = longestChain(mix).workload ?? {};
    this.note("the command starts");
    servers.on("requested", ({ id }) => this.note(REQUEST, id));
    servers.on("removing", ({ id }) => this.note("server's removal begins", id));
    servers.on("removed", ({ id }) => this.note("server gone", id));
    cluster.nodes.subscribe((node) => {
      if (!old.has(node.metadata.uid) && isUsable(node)) this.note(NODE_READY, node.metadata.uid);
    });
    cluster.pods.subscribe((pod, gone) => {
      const { name, uid, labels } = pod.metadata;
      const step = stepOf(pod, old.has(uid), gone);
      if (step === undefined) return;
      if (!isDaemon(pod)) this.note(`pod ${step}`, uid);
      else if (step === "Ready") this.note("DaemonSet pod Ready", uid);
      if (labels?.app === app && pod.metadata.namespace === namespace) this.note(`  ${name} ${step}`);
    });
  }

  /** Only the first occurrence of an event is recorded for each object. */
  note(what: string, subject = ""): void {
    const moments = this.#moments.get(what) ?? new Map<string, number>();
    if (!moments.has(subject)) this.#moments.set(what, moments.set(subject, performance.now()));
  }

  secondsUntilNodesReady(): number {
    return this.milestones().findLast(({ what }) => what.endsWith(NODE_READY))?.seconds ?? 0;
  }

  milestones(): Milestone[] {
    const [zero = 0] = this.#moments.get(REQUEST)?.values() ?? [];
    return [...this.#moments]
      .flatMap(([what, moments]) => {
        const times = [...moments.values()].map((at) => (at - zero) / 1000);
        if (times.length === 1) return times.map((seconds) => ({ what, seconds }));
        return [
          { what: `first ${what}`, seconds: Math.min(...times) },
          { what: `last ${what}`, seconds: Math.max(...times) },
        ];
      })
      .sort((a, b) => a.seconds - b.seconds);
  }
}

function stepOf(pod: Pod, isOld: boolean, gone: boolean): string | undefined {
  if (isOld && gone) return "gone";
  if (isOld) return pod.metadata.deletionTimestamp === undefined ? undefined : "evicted";
  if (isReady(pod)) return "Ready";
  return pod.spec?.nodeName === undefined ? undefined : "scheduled";
}
