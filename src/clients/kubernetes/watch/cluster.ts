/** Runs all the informers that the engine needs, and merges them into one stream of changes. */
import { isDeepStrictEqual } from "node:util";
import type { ClusterChange, ClusterObjects, WebhookBackend } from "../../../engine/model/cluster.ts";
import type { KubeClient } from "../http/client.ts";
import type { ResourceName } from "../http/paths.ts";
import { transformNode } from "../transform/node.ts";
import { transformPod } from "../transform/pod.ts";
import { type Service, transformService } from "../transform/services.ts";
import { transformAttachment, transformCsiNode, transformVolume } from "../transform/storage.ts";
import { transformWebhooks } from "../transform/webhooks.ts";
import {
  transformBudget,
  transformDaemonSet,
  transformDeployment,
  transformStatefulSet,
} from "../transform/workloads.ts";
import { Informer, WATCH_TIMING } from "./informer.ts";

type Transform<Item> = (raw: never) => Item | undefined;
type InformerFactory = <Item>(
  resource: ResourceName,
  transform: Transform<Item>,
  onChange: (item: Item, removed: boolean) => void,
) => Informer<Item>;

export async function watchCluster(
  api: KubeClient,
  onChange: (change: ClusterChange) => void,
  onHealth: (watchError: string | undefined) => void,
): Promise<void> {
  const report = healthReporter(onHealth);
  const newInformer: InformerFactory = (resource, transform, onItem) =>
    new Informer(api, {
      resource,
      transform,
      timing: WATCH_TIMING,
      onChange: onItem,
      onHealth: (watchError) => report(resource, watchError),
    });
  const modelInformer = <Kind extends keyof ClusterObjects>(
    kind: Kind,
    resource: ResourceName,
    transform: Transform<ClusterObjects[Kind]>,
  ) =>
    newInformer(resource, transform, (object, removed) =>
      onChange({ kind, object, ...(removed && { removed }) } as ClusterChange),
    );

  const informers = [
    modelInformer("node", "nodes", transformNode),
    modelInformer("pod", "pods", transformPod),
    modelInformer("workload", "deployments", transformDeployment),
    modelInformer("workload", "statefulsets", transformStatefulSet),
    modelInformer("workload", "daemonsets", transformDaemonSet),
    modelInformer("budget", "poddisruptionbudgets", transformBudget),
    modelInformer("volume", "persistentvolumes", transformVolume),
    modelInformer("attachment", "volumeattachments", transformAttachment),
    modelInformer("csiNodes", "csinodes", transformCsiNode),
    ...serviceInformers(newInformer, onChange),
  ];
  const failed = new AbortController();
  const signal = AbortSignal.any([api.signal, failed.signal]);
  try {
    await Promise.all(informers.map((each) => each.start(signal)));
  } catch (error) {
    failed.abort();
    throw error;
  }
}

/** Reports the oldest current error among the informers, whenever that changes. */
function healthReporter(
  onHealth: (watchError: string | undefined) => void,
): (of: ResourceName, watchError?: string) => void {
  const watchErrors = new Map<ResourceName, string>();
  let reported: string | undefined;
  return (resource, watchError) => {
    if (watchError === undefined) watchErrors.delete(resource);
    else watchErrors.set(resource, watchError);
    const [oldest] = watchErrors.values();
    if (oldest === reported) return;
    reported = oldest;
    onHealth(oldest);
  };
}

/** One informer of Services serves two purposes: it finds load balancers, and the pod selectors of webhook backends. */
function serviceInformers(
  newInformer: InformerFactory,
  onChange: (change: ClusterChange) => void,
): Pick<Informer<never>, "start">[] {
  let reported: WebhookBackend[] = [];
  const reportWebhookBackends = (): void => {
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
  const loadBalancerNames = new Set<string>();
  const onService = ({ name, loadBalancer }: Service, removed: boolean): void => {
    if (loadBalancer && !removed) {
      loadBalancerNames.add(name);
      onChange({ kind: "loadBalancer", object: loadBalancer });
    } else if (loadBalancerNames.delete(name)) {
      onChange({ kind: "loadBalancer", object: { name, nodeSelector: [] }, removed: true });
    }
    reportWebhookBackends();
  };
  const services = newInformer("services", transformService, onService);
  const configurations = [
    newInformer("mutatingwebhookconfigurations", transformWebhooks, reportWebhookBackends),
    newInformer("validatingwebhookconfigurations", transformWebhooks, reportWebhookBackends),
  ];
  return [services, ...configurations];
}
