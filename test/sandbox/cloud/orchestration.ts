import { ClusterApi, type DeploymentRequest } from "./cluster-api.ts";
import type { Compute } from "./compute.ts";
import { Heat, type ScaleParameters, type StackParameters } from "./heat.ts";
import { ok, type Service } from "./http.ts";

interface GroupId {
  readonly cluster: string;
  readonly group: string;
}

/** The simulated backends of Magnum's drivers, and the procedures that the drivers' Python code calls. */
export class Orchestration {
  readonly #heat: Heat;
  readonly clusterApi: ClusterApi;

  constructor(compute: Compute) {
    this.#heat = new Heat(compute);
    this.clusterApi = new ClusterApi(compute);
  }

  /** Takes the next steps, after a server has changed or quota has come free. */
  advance(): void {
    this.#heat.advance();
    this.clusterApi.advance();
  }

  forget(cluster?: string): void {
    this.#heat.forget(cluster);
    this.clusterApi.forget(cluster);
  }

  service(): Service {
    const heat = this.#heat;
    const clusterApi = this.clusterApi;
    const procedures: Record<string, (args: never) => unknown> = {
      createStack: (args: { name: string; parameters: StackParameters }) => heat.create(args.name, args.parameters),
      updateStack: (args: { id: string; parameters: ScaleParameters }) => heat.update(args.id, args.parameters),
      showStack: (args: { id: string }) => heat.show(args.id),
      deleteStack: (args: { id: string }) => heat.delete(args.id),
      applyDeployment: (args: DeploymentRequest) => clusterApi.apply(args),
      markMachines: (args: GroupId & { serverIds: string[] }) =>
        clusterApi.mark(args.cluster, args.group, args.serverIds),
      deleteDeployment: (args: GroupId) => clusterApi.delete(args.cluster, args.group),
      helmSettings: () => clusterApi.helm,
      countHelmConflict: () => ++clusterApi.helmConflicts,
      deploymentPhases: (args: { cluster: string }) => clusterApi.phases(args.cluster),
    };
    return ({ path, body }) => {
      const procedure = procedures[path.slice(1)];
      if (!procedure) return { status: 404, body: { message: `There is no procedure ${path}.` } };
      try {
        return ok({ result: procedure(JSON.parse(body) as never) ?? null });
      } catch (error) {
        return { status: 400, body: { message: (error as Error).message } };
      }
    };
  }
}
