import type { Leftover } from "./record.ts";
import type { Entry, NodeFacts } from "./timeline.ts";

/** Kubernetes sets these from a Node's conditions and its cordon. */
const CONDITION_TAINT = /^node\.kubernetes\.io\/(not-ready|unreachable|unschedulable)$/;

/** Replays what happened to Nodes. */
export class NodeReplay {
  lowestReady: number;
  firstNewReadyAtMs: number | undefined;
  readonly marked = new Set<string>();
  readonly #counted: ReadonlySet<string>;
  readonly #oldServers: ReadonlySet<string>;
  readonly #oldUids = new Set<string>();
  readonly #first = new Map<string, NodeFacts>();
  readonly #current = new Map<string, NodeFacts>();
  readonly #endedBoots = new Set<string>();

  constructor(initial: readonly Entry[], servers: { counted: ReadonlySet<string>; old: ReadonlySet<string> }) {
    this.#counted = servers.counted;
    this.#oldServers = servers.old;
    this.lowestReady = 0;
    for (const entry of initial) this.apply(entry);
    for (const uid of this.#current.keys()) this.#oldUids.add(uid);
    this.lowestReady = this.#ready().length;
  }

  apply(entry: Entry): void {
    if (entry.kind === "power-off") this.#endedBoots.add(entry.bootId);
    else if (entry.kind !== "node") return;
    else if (entry.gone) this.#current.delete(entry.node.uid);
    else {
      this.#current.set(entry.node.uid, entry.node);
      const first = this.#first.get(entry.node.uid);
      if (!first) this.#first.set(entry.node.uid, entry.node);
      else if (differences(first, entry.node).length > 0) this.marked.add(entry.node.name);
    }
    const ready = this.#ready();
    this.lowestReady = Math.min(this.lowestReady, ready.length);
    if (ready.some(({ serverId }) => !this.#oldServers.has(serverId))) this.firstNewReadyAtMs ??= entry.atMs;
  }

  /** How each Node differs from how it was at the start, or at its registration. */
  leftovers(livingServers: ReadonlySet<string>): Leftover[] {
    return [...this.#current.values()].flatMap((node): Leftover[] => {
      if (!livingServers.has(node.serverId)) return [{ node: node.name, kind: "no-server", change: "added" }];
      const changes = differences(this.#first.get(node.uid) ?? node, node);
      // A new node is meant to lose its start-up taints.
      return this.#oldUids.has(node.uid) ? changes : changes.filter(({ change }) => change !== "removed");
    });
  }

  #ready(): NodeFacts[] {
    return [...this.#current.values()].filter(
      ({ ready, serverId, bootId }) => ready && this.#counted.has(serverId) && !this.#endedBoots.has(bootId),
    );
  }
}

function differences(before: NodeFacts, after: NodeFacts): Leftover[] {
  const node = after.name;
  const compare = (kind: "taint" | "label" | "annotation"): Leftover[] => {
    const [was, is] = [before[`${kind}s`], after[`${kind}s`]];
    return Object.keys({ ...was, ...is })
      .filter((key) => was[key] !== is[key] && !CONDITION_TAINT.test(key))
      .map((key) => ({ node, kind, key, change: key in is ? (key in was ? "changed" : "added") : "removed" }));
  };
  const cordon: Leftover[] =
    before.cordoned === after.cordoned ? [] : [{ node, kind: "cordon", change: after.cordoned ? "added" : "removed" }];
  return [...cordon, ...compare("taint"), ...compare("label"), ...compare("annotation")];
}
