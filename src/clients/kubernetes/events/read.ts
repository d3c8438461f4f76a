import type { ClusterPort } from "../../../engine/ports.ts";
import type { KubeClient } from "../http/client.ts";
import { pathOf } from "../http/paths.ts";
import type { RawEvent } from "../api-types.ts";

const MAX_EVENTS = 20;

/** Returns the latest Events about an object, oldest first. */
export async function readEvents(api: KubeClient, about: Parameters<ClusterPort["events"]>[0]): Promise<string[]> {
  const fieldSelector = `involvedObject.kind=${about.kind},involvedObject.name=${about.name}`;
  const { items } = await api.list(pathOf("events", { namespace: about.namespace }), formatEvent, { fieldSelector });
  return items.sort().slice(-MAX_EVENTS);
}

function formatEvent(event: RawEvent): string {
  const { type = "Normal", reason = "", message = "", series } = event;
  const time = series?.lastObservedTime ?? event.lastTimestamp ?? event.eventTime ?? event.metadata.creationTimestamp;
  const count = series?.count ?? event.count ?? 1;
  const repeats = count > 1 ? ` (${count} times)` : "";
  return `${time?.replace(/\.\d+/, "") ?? ""} ${type} ${reason}: ${message.trim().replace(/\s+/g, " ")}${repeats}`;
}
