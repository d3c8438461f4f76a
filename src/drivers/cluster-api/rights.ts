/** Checks before a run that it may make every change, since a refusal halfway would leave two generations running. */
import {
  type Kind,
  MACHINE,
  MACHINE_DEPLOYMENT,
  MACHINE_HEALTH_CHECK,
  type RawMachineDeployment,
} from "../../clients/cluster-api/objects.ts";
import { ConfigError } from "../../lib/errors.ts";
import { distinctKinds, type ObjectReader, templateReferencesOf } from "./reader.ts";

export async function assertMayChange(reader: ObjectReader): Promise<void> {
  const { client, cluster } = reader;
  const deployments = await reader.list<RawMachineDeployment>(MACHINE_DEPLOYMENT);
  const needed: (readonly [Kind, readonly string[]])[] = [
    [MACHINE_DEPLOYMENT, ["get", "create", "patch", "delete"]],
    [MACHINE, ["patch", "delete"]],
    [MACHINE_HEALTH_CHECK, ["list", "create", "delete"]],
    ...distinctKinds(deployments.flatMap(templateReferencesOf)).map(
      (kind) =>
        [kind, ["list", "create", "delete", ...(kind.kind === "KubeadmConfigTemplate" ? ["patch"] : [])]] as const,
    ),
  ];
  const checks = needed.map(async ([kind, verbs]) => {
    const allowed = await Promise.all(verbs.map((verb) => client.may(verb, kind, cluster.namespace)));
    const missing = verbs.filter((_, index) => !allowed[index]);
    return missing.length > 0 ? `${missing.join(", ")} on ${(await client.resourceOf(kind)).plural}` : [];
  });
  const missing = (await Promise.all(checks)).flat();
  if (missing.length === 0) return;
  const message =
    `its user lacks rights in namespace ${cluster.namespace}: ${missing.join("; ")}. ` +
    "Grant them; docs/guides/cluster-api.md lists all that are needed.";
  throw new ConfigError([{ path: "managementKubeconfig", message, reason: "KubernetesForbidden" }]);
}
