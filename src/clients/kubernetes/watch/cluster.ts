/** All the watches that the engine's model needs, as one stream of changes. */
import { isDeepStrictEqual } from "node:util";
import type { ClusterChange, ClusterObjects, WebhookBackend } from "../../../engine/model/cluster.ts";
import type { Api } from "../http/client.ts";
import type { Resource } from "../http/paths.ts";
import { trimNode } from "../transform/node.ts";
import { trimPod } from "../transform/pod.ts";
import { type Service, trimService } from "../transform/services.ts";
import { trimAttachment, trimDrivers, trimVolume } from "../transform/storage.ts";
import { trimWebhooks } from "../transform/webhooks.ts";
import { trimBudget, trimDaemonSet, trimDeployment, trimStatefulSet } from "../transform/workloads.ts";
import { Mirror, WATCH_TIMING } from "./informer.ts";

type Trim<Item> = (raw: never) => Item | undefined;
type MakeMirror = <Item>(
  resource: Resource,
  trim: Trim<Item>,
  onChange: (item: Item, removed: boolean) => void,
) => Mirror<Item>;

export async function watchCluster(
  api: Api,
  onChange: (change: ClusterChange) => void,
  onHealth: (trouble: string | undefined) => void,
  timing = WATCH_TIMING,
): Promise<void> {
  const report = healthReporter(onHealth);
  const mirror: MakeMirror = (resource, trim, onItem) =>
    new Mirror(api, { resource, trim, timing, onChange: onItem, onHealth: (trouble) => report(resource, trouble) });
  const modelled = <Kind extends keyof ClusterObjects>(
    kind: Kind,
    resource: Resource,
    trim: Trim<ClusterObjects[Kind]>,
  ) =>
    mirror(resource, trim, (object, removed) =>
      onChange({ kind, object, ...(removed && { removed }) } as ClusterChange),
    );

  const mirrors = [
    modelled("node", "nodes", trimNode),
    modelled("pod", "pods", trimPod),
    modelled("workload", "deployments", trimDeployment),
    modelled("workload", "statefulsets", trimStatefulSet),
    modelled("workload", "daemonsets", trimDaemonSet),
    modelled("budget", "poddisruptionbudgets", trimBudget),
    modelled("volume", "persistentvolumes", trimVolume),
    modelled("attachment", "volumeattachments", trimAttachment),
    modelled("drivers", "csinodes", trimDrivers),
    ...serviceMirrors(mirror, onChange),
  ];
  const failed = new AbortController();
  const signal = AbortSignal.any([api.signal, failed.signal]);
  try {
    await Promise.all(mirrors.map((each) => each.start(signal)));
  } catch (error) {
    failed.abort();
    throw error;
  }
}

/** Reports the oldest trouble of any watch, whenever that changes. */
function healthReporter(onHealth: (trouble: string | undefined) => void): (of: Resource, trouble?: string) => void {
  const troubles = new Map<Resource, string>();
  let reported: string | undefined;
  return (resource, trouble) => {
    if (trouble === undefined) troubles.delete(resource);
    else troubles.set(resource, trouble);
    const [oldest] = troubles.values();
    if (oldest === reported) return;
    reported = oldest;
    onHealth(oldest);
  };
}

/** One watch of Services tells of load balancers, and of the pods behind webhooks. */
function serviceMirrors(mirror: MakeMirror, onChange: (change: ClusterChange) => void): Pick<Mirror<never>, "start">[] {
  let reported: WebhookBackend[] = [];
  const join = (): void => {
    const backends = configurations
      .flatMap((each) => each.items().flat())
      .flatMap(({ webhook, namespace, service }) => {
        const selector = services.get(namespace, service)?.podSelector;
        return selector ? { webhook, namespace, selector } : [];
      });
    if (isDeepStrictEqual(backends, reported)) return;
    reported = backends;
    onChange({ kind: "webhooks", backends });
  };
  const balanced = new Set<string>();
  const onService = ({ name, loadBalancer }: Service, removed: boolean): void => {
    if (loadBalancer && !removed) {
      balanced.add(name);
      onChange({ kind: "loadBalancer", object: loadBalancer });
    } else if (balanced.delete(name)) {
      onChange({ kind: "loadBalancer", object: { name, nodeSelector: [] }, removed: true });
    }
    join();
  };
  const services = mirror("services", trimService, onService);
  const configurations = [
    mirror("mutatingwebhookconfigurations", trimWebhooks, join),
    mirror("validatingwebhookconfigurations", trimWebhooks, join),
  ];
  return [services, ...configurations];
}
