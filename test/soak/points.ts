import { podFacts } from "../sandbox/referee/facts.ts";
import { JOURNAL, LEASE, type SoakEnvironment } from "./environment.ts";
import type { Point } from "./round-settings.ts";

const EVICTIONS_AT = { canary: 1, drain: 4 };

/** Calls back whenever the cluster or the hypervisors show the point. Returns the function that stops looking. */
export async function onPoint(
  { sandbox, setup }: SoakEnvironment,
  point: Point,
  reached: () => void,
): Promise<() => void> {
  const { servers, cluster } = sandbox;
  switch (point) {
    case "lease":
      return (await cluster.api.watch("Lease")).subscribe(({ metadata }, gone) => {
        if (metadata.name === LEASE.name && !gone) reached();
      });
    case "boot":
    case "removal": {
      const removal = setup.pace === "inPlace" ? "rebuilding" : "removing";
      const event = point === "boot" ? "requested" : removal;
      servers.on(event, reached);
      return () => servers.off(event, reached);
    }
    case "proof": {
      const old = new Set(cluster.nodes.list().map(({ metadata }) => metadata.uid));
      return cluster.nodes.subscribe(({ metadata }) => {
        if (!old.has(metadata.uid)) reached();
      });
    }
    case "canary":
    case "drain": {
      const evicted = new Set<string>();
      return cluster.pods.subscribe((pod) => {
        if (podFacts(pod).evicted) evicted.add(pod.metadata.uid);
        if (evicted.size >= EVICTIONS_AT[point]) reached();
      });
    }
    case "rollback":
      return (await cluster.api.watch("ConfigMap")).subscribe(({ metadata, data }) => {
        if (metadata.name === JOURNAL.name && data?.["journal.json"]?.includes('"rollback":')) reached();
      });
  }
}
