/** The peer: Cluster API's own rolling update of a MachineDeployment, by its real manager. */
import { until } from "../../sandbox/until.ts";
import type { ClusterApiSite } from "./sites.ts";
import { type Contender, FLAVOR, TIMEOUT_MS } from "./trial.ts";

const TEMPLATE = "green";

export const rollingUpdate: Contender<ClusterApiSite> = async (environment) => {
  const { site, groups, surge, maxUnavailable = 0, newImage } = environment;
  const { objects } = site;
  const { name = "", size = 0 } = groups[0] ?? {};
  const spec = { image: { id: newImage }, flavor: { filter: { name: FLAVOR } } };
  await objects.create("OpenStackMachineTemplate", { metadata: { name: TEMPLATE }, spec: { template: { spec } } });
  const strategy = { type: "RollingUpdate", rollingUpdate: { maxSurge: surge, maxUnavailable } };
  await objects.patch("MachineDeployment", name, { spec: { rollout: { strategy } } });
  const machines = async () =>
    (await objects.list("Machine")).filter(
      ({ metadata }) => metadata.labels?.["cluster.x-k8s.io/deployment-name"] === name,
    );
  const old = new Set((await machines()).map(({ metadata }) => metadata.uid));
  const isDone = async (): Promise<boolean> => {
    const all = await machines();
    return (
      all.length === size && all.every(({ metadata, status }) => !old.has(metadata.uid) && status?.phase === "Running")
    );
  };

  return async () => {
    const infrastructureRef = objects.reference("OpenStackMachineTemplate", TEMPLATE);
    await objects.patch("MachineDeployment", name, { spec: { template: { spec: { infrastructureRef } } } });
    // The servers are watched first, because a poll of the Machines would take CPU time from the manager.
    const { servers } = environment.sandbox;
    const count = (): number => servers.list().filter(({ imageId }) => imageId === newImage).length;
    await until("the last server", () => count() === size && servers.list().length === size + 1, TIMEOUT_MS);
    await until("the rolling update", isDone, TIMEOUT_MS);
    return {};
  };
};
