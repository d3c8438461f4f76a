import * as pulumi from "@pulumi/pulumi";
import { parseInstallation } from "../../src/agent/install/installation.ts";
import {
  agentManifests,
  JOBS_ROLE,
  KINDS,
  createsNamespace,
  type Manifest,
} from "../../src/agent/install/manifests.ts";
import { AGENT_NAME, METRICS_PORT } from "../../src/agent/install/pod.ts";
import { ConfigError } from "../../src/lib/errors.ts";
import { AGENT_TYPE } from "../../src/config/resource-types.ts";
import type { RolloutAgentArgs } from "../node-pool/args.ts";
import { resourceClass } from "./kubernetes-sdk.ts";
import { withInheritedRetention } from "../retain-on-delete.ts";
import { userError } from "../user-error.ts";

/** Beside the metadata. The SDK needs each field by name before any value is known. */
const FIELDS: Record<keyof typeof KINDS, readonly string[]> = {
  Namespace: [],
  ServiceAccount: [],
  ClusterRole: ["rules"],
  ClusterRoleBinding: ["roleRef", "subjects"],
  Role: ["rules"],
  RoleBinding: ["roleRef", "subjects"],
  Secret: ["stringData"],
  Deployment: ["spec"],
  PodDisruptionBudget: ["spec"],
  Service: ["spec"],
};

function manifestsFor(name: string, args: unknown): Manifest[] {
  try {
    return agentManifests(parseInstallation(args));
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    const lines = error.faults.map(({ path, message }) => `RolloutAgent "${name}", argument ${path}: ${message}`);
    throw userError(lines.join("\n"));
  }
}

/**
 * Installs the agent, which runs the rollouts of pools that have `agent`, and drains for Heat. A cluster has one.
 * It needs the package `@pulumi/kubernetes`, and a Kubernetes provider that reaches the cluster.
 *
 * @example
 * ```ts
 * new RolloutAgent("agent", { image, clouds, spec: { cluster: "prod", cloud: "prod", pools: { workers: {} } } });
 * ```
 */
export class RolloutAgent extends pulumi.ComponentResource {
  /** Where the metrics are, from inside the cluster. */
  readonly metricsUrl: pulumi.Output<string>;

  constructor(name: string, args: RolloutAgentArgs, opts: pulumi.ComponentResourceOptions = {}) {
    super(AGENT_TYPE, name, {}, withInheritedRetention(opts));
    const { namespace = "node-rollout", createNamespace = true } = args;
    const all = pulumi.unsecret(pulumi.output(args as object).apply((known) => manifestsFor(name, known)));
    const isOwn = ({ metadata }: Manifest): boolean => metadata.name !== JOBS_ROLE;
    const kinds = (Object.keys(KINDS) as (keyof typeof KINDS)[]).filter(
      (kind) => kind !== "Namespace" || createsNamespace({ namespace, createNamespace }),
    );

    const dependsOn: pulumi.Resource[] = [];
    for (const kind of kinds) {
      const manifest = all.apply((list) => list.find((item) => item.kind === kind && isOwn(item)));
      const fields = ["metadata", ...FIELDS[kind]].map((field) => {
        const value = manifest.apply((known) => known?.[field]);
        return [field, field === "stringData" ? pulumi.secret(value) : value] as const;
      });
      const Resource = resourceClass(KINDS[kind], kind);
      dependsOn.push(new Resource(name, Object.fromEntries(fields), { parent: this, dependsOn: [...dependsOn] }));
    }
    // Which namespaces have Jobs is known only once the spec is.
    const jobRoles = all.apply((list) =>
      list
        .filter((item) => !isOwn(item))
        .map(({ apiVersion, kind, ...body }) => {
          const Resource = resourceClass(apiVersion, kind);
          return new Resource(`${name}-jobs-${body.metadata.namespace ?? ""}`, body, { parent: this, dependsOn });
        }),
    );

    const urns = jobRoles.apply((roles) => pulumi.all([...dependsOn, ...roles].map(({ urn }) => urn)));
    this.metricsUrl = urns.apply(() => `http://${AGENT_NAME}.${namespace}.svc:${METRICS_PORT}/metrics`);
    this.registerOutputs({ metricsUrl: this.metricsUrl });
  }
}
