/** Faults of the servers. */
import { once } from "node:events";
import { isReady, nodeNameOf } from "../../sandbox/cluster/index.ts";
import { podFacts } from "../../sandbox/referee/facts.ts";
import { until } from "../../sandbox/until.ts";
import { untilWhole } from "../../sandbox/workloads.ts";
import { WORKLOADS } from "../workloads.ts";
import { demand, type Fault, withoutEvictions } from "./fault.ts";

const serverError: Fault = {
  name: "server-error",
  points: ["lease", "boot"],
  lasts: true,
  async strike({ environment: { sandbox, site }, over }) {
    if (site.failNextServer) site.failNextServer();
    else sandbox.cloud.faults.failNextServers = 1;
    const failed = once(sandbox.servers, "failed").then(() => true);
    const hasFailed = await Promise.race([failed, over.then(() => false)]);
    sandbox.cloud.faults.failNextServers = 0;
    demand(hasFailed, "No server failed.");
    return "a new server went to ERROR";
  },
};

const noQuota: Fault = {
  name: "no-quota",
  points: ["lease", "boot"],
  endsRun: true,
  async strike({ environment: { sandbox }, up }) {
    sandbox.cloud.quota = { instances: 1 };
    try {
      const words = (await up.waitForOutput(/.{0,60}quota.{0,60}/i, 120_000).catch(() => undefined))?.[0];
      demand(words !== undefined, "The run did not need the quota.");
      return `the quota was gone until the product said "${words}"`;
    } finally {
      sandbox.cloud.quota = {};
    }
  },
};

const deadNode: Fault = {
  name: "dead-node",
  points: ["canary", "drain"],
  killsNode: true,
  needsDrain: true,
  // No client can be blamed for an eviction that it sends before Kubernetes knows that the node is dead.
  strike: ({ environment, plan }) =>
    withoutEvictions(environment, async () => {
      const { cluster, servers } = environment.sandbox;
      // The victim is one that the round removes: an old node, or with a broken image a new one.
      const isLeaving = (imageId: string): boolean => (imageId === environment.image) === (plan.image === "good");
      const podsOn = (node: string) =>
        cluster.pods.list().filter((pod) => pod.spec?.nodeName === node && !pod.metadata.deletionTimestamp);
      const victim = await until("a leaving node with pods", () =>
        environment
          .workers()
          .filter(({ imageId, deleting }) => isLeaving(imageId) && !deleting)
          .find((server) => podsOn(nodeNameOf(server)).some((pod) => !podFacts(pod).resident)),
      );
      const node = nodeNameOf(victim);
      const count = podsOn(node).length;
      servers.stop(victim.id);
      demand(victim.status === "SHUTOFF", "The server did not stop.");
      await until("Kubernetes to notice the death", () => !podsOn(node).some(isReady));
      const budgets = WORKLOADS.filter(({ kind }) => kind === "PodDisruptionBudget");
      await untilWhole(cluster.api, budgets);
      return `${node} lost power with ${count} pods`;
    }),
};

export const SERVER_FAULTS = [serverError, noQuota, deadNode];
