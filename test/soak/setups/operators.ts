import type { Sandbox } from "../../sandbox/index.ts";
import {
  ArgoWorkflows,
  CloudNativePg,
  KubeVirt,
  Longhorn,
  type Operator,
  Rook,
  Strimzi,
  ZalandoPostgres,
} from "../../sandbox/operators/index.ts";
import { magnum } from "./magnum.ts";
import type { Site, SiteContext } from "./setup.ts";

const besides =
  (operatorsOf: (sandbox: Sandbox) => Operator[], beginRound?: (sandbox: Sandbox) => Promise<Operator>) =>
  async (context: SiteContext): Promise<Site> => {
    const site = await magnum("heat")(context);
    const lasting = operatorsOf(context.sandbox);
    let ofRound: Operator[] = [];
    await Promise.all(lasting.map((operator) => operator.start()));
    return {
      ...site,
      async beginRound() {
        await Promise.all(ofRound.map((operator) => operator.stop()));
        ofRound = beginRound ? [await beginRound(context.sandbox)] : [];
      },
      async findings(broken) {
        const all = [...lasting, ...ofRound];
        await Promise.all(all.map((operator) => operator.settle()));
        return [...all.flatMap(({ harm }) => harm.splice(0)), ...((await site.findings?.(broken)) ?? [])];
      },
      async stop() {
        await Promise.all([...lasting, ...ofRound].map((operator) => operator.stop()));
      },
    };
  };

/** Its first step runs until a node is cordoned, so that the rollout has to wait for it. */
async function startWorkflow(sandbox: Sandbox): Promise<Operator> {
  const { api, nodes, pods } = sandbox.cluster;
  for (const { metadata } of await api.list("Pod"))
    if (metadata.namespace === "argo") await api.delete("Pod", metadata, { gracePeriodSeconds: 0 });
  await pods.catchUp();
  const argo = new ArgoWorkflows(sandbox);
  await argo.start();
  const stop = nodes.subscribe(({ spec }) => {
    if (!spec?.unschedulable) return;
    stop();
    setTimeout(() => void argo.finishFirstStep().catch(() => undefined), 3000);
  });
  return argo;
}

export const besideStorageOperators = besides((sandbox) => [
  new Longhorn(sandbox),
  new Rook(sandbox),
  new KubeVirt(sandbox, [{ name: "live", evictionStrategy: "LiveMigrate", disk: "ReadWriteMany" }]),
]);

export const besideDatabaseOperators = besides(
  (sandbox) => [
    new CloudNativePg(sandbox),
    new ZalandoPostgres(sandbox),
    new Strimzi(sandbox, { drainCleaner: "default" }),
  ],
  startWorkflow,
);
