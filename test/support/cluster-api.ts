/** A rig whose cluster belongs to Cluster API. The product gets two kubeconfigs, and no OpenStack credentials. */
import {
  type ApiVersion,
  type ClusterApiScenario,
  type ClusterApiScenarioOptions,
  type ManagementCluster,
  startManagementCluster,
} from "../sandbox/cluster-api/index.ts";
import { QUICK_START } from "../sandbox/pulumi/environment.ts";
import { Stack } from "../sandbox/pulumi/stack.ts";
import { command, writeSpec } from "./command.ts";
import { type CommandOptions, Rig, TIMING } from "./e2e.ts";
import { bindRoles, rolesTo, USERS } from "./rights.ts";
import { useSandbox } from "./shared-sandbox.ts";

export class ClusterApiRig extends Rig {
  management: ManagementCluster;
  capi: ClusterApiScenario;

  get site() {
    const { referee, cluster } = this.sandbox;
    const env = {
      KUBECONFIG: cluster.kubeconfig,
      NODE_ROLLOUT_MANAGEMENT_KUBECONFIG: this.management.kubeconfigOf(USERS.apply),
    };
    return { referee, env, api: cluster.api };
  }

  /** A fresh cluster and an empty stack. In the management cluster, `USERS` have exactly the rights that the guide lists. */
  async beginClusterApi(options: ClusterApiScenarioOptions): Promise<void> {
    await this.stack?.dispose();
    [this.capi, this.stack] = await Promise.all([
      this.management.scenario(this.sandbox, { ...options, timing: { ...TIMING, ...options.timing } }),
      Stack.create({ env: { ...QUICK_START, ...this.site.env } }),
    ]);
    const kinds = options.deployments[0]?.provider?.toLowerCase() ?? "openstack";
    for (const purpose of ["plan", "apply"] as const) {
      const [role] = JSON.parse(JSON.stringify(rolesTo(purpose, "guides/cluster-api")).replaceAll("openstack", kinds));
      role.metadata.namespace = this.capi.objects.namespace;
      await bindRoles(this.management.api, purpose, [role]);
    }
  }

  /** Runs `node-rollout` on a spec of these pools, in this process, and has the referee judge it. */
  async command(args: string[], pools: object, { env = {}, ...options } = {}) {
    return command(this, [...args, ...this.spec(pools)], { ...options, env: { ...this.commandEnv, ...env } });
  }

  spec(pools: object): string[] {
    return writeSpec(this, pools, this.capi.cluster);
  }

  /** The variables with which `startCommand` gets no OpenStack credentials. */
  get commandEnv() {
    return { ...Object.fromEntries(Object.keys(this.sandbox.env).map((key) => [key, undefined])), ...this.site.env };
  }

  /** Cluster API annotates each new Node after it has registered. */
  judge(run, { limits = {}, ...options }: CommandOptions = {}) {
    const keptKeys = [/^cluster\.x-k8s\.io\//, ...(limits.keptKeys ?? [])];
    return super.judge(run, { ...options, limits: { ...limits, keptKeys } });
  }

  configure(pools: object, rest: object = {}): Promise<void> {
    return super.configure(pools, { cluster: this.capi.cluster, ...rest });
  }

  /** The replicas of each MachineDeployment. */
  async sizes(): Promise<Record<string, number>> {
    const deployments = await this.capi.objects.list("MachineDeployment");
    return Object.fromEntries(deployments.map(({ metadata, spec }) => [metadata.name, spec.replicas]));
  }
}

/** Gives the enclosing `describe` a sandbox and a management cluster. */
export function useClusterApiRig(version: ApiVersion): ClusterApiRig {
  const rig = new ClusterApiRig();
  const release = async () => Promise.all([rig.stack?.dispose(), rig.management?.stop()]);
  useSandbox((sandbox) => (rig.sandbox = sandbox), { release });
  before(async () => {
    rig.management = await startManagementCluster(version);
  });
  return rig;
}
