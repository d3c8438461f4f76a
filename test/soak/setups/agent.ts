import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { parseAllDocuments, stringify } from "yaml";
import type { Manifest } from "../../sandbox/cluster/index.ts";
import { inheritedVariables } from "../../sandbox/pulumi/environment.ts";
import { AgentPods } from "../../support/agent-pods.ts";
import { magnum } from "./magnum.ts";
import type { Site, SiteContext } from "./setup.ts";

/** The front end gets no kubeconfig, and the agent runs on the nodes that it replaces. */
export async function privateCluster(context: SiteContext): Promise<Site> {
  const { sandbox, access } = context;
  const site = await magnum("heat")(context);
  const spec = join(sandbox.dir, "agent.yaml");
  writeFileSync(spec, stringify({ cluster: site.cluster, cloud: sandbox.cloud.env.OS_CLOUD, pools: { workers: {} } }));
  const flags = ["--manifests", "--image", "node-rollout:test", "--clouds", access.env.OS_CLIENT_CONFIG_FILE];
  const { stdout } = await promisify(execFile)("node-rollout", ["agent", "--spec", spec, ...flags], {
    env: inheritedVariables(),
  });
  const agents = new AgentPods(sandbox, access.apiUrl);
  agents.restartsContainers = true;
  await agents.install(parseAllDocuments(stdout).map((document) => document.toJS() as Manifest));
  return {
    ...site,
    pools: { workers: { size: 3, ...site.pools.workers, agent: {} } },
    env: () => ({ KUBECONFIG: join(sandbox.dir, "there-is-none") }),
    async beginRound() {
      await agents.untilWhole();
      for (const container of agents.containers) container.log = "";
    },
    log: () => agents.log,
    stop: () => agents.stop(),
  };
}
