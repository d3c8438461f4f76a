import type { ClusterChange } from "../model/cluster.ts";

function keyOf(change: ClusterChange): string {
  switch (change.kind) {
    case "webhooks":
      return "";
    case "pod":
      return change.object.uid;
    case "workload":
    case "budget":
      return change.object.id;
    case "csiNodes":
      return change.object.nodeName;
    default:
      return change.object.name;
  }
}

/** The latest version of every object that a watch has reported, from which a model can be seeded. */
export class ClusterObjectStore {
  readonly #objects = new Map<string, ClusterChange>();

  apply(change: ClusterChange): void {
    const key = `${change.kind} ${keyOf(change)}`;
    if (change.kind !== "webhooks" && change.removed) this.#objects.delete(key);
    else this.#objects.set(key, change);
  }

  list(): ClusterChange[] {
    return [...this.#objects.values()];
  }
}
