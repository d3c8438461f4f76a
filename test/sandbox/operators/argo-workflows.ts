/**
 * Argo Workflows, running one workflow of sequential steps with no retry strategy. It ignores cordons and taints, and
 * has no budget and no webhook. A step whose pod is deleted fails the workflow. It follows:
 * https://github.com/argoproj/argo-workflows/blob/f016ad89eb26/workflow/controller/workflowpod.go
 * https://github.com/argoproj/argo-workflows/blob/f016ad89eb26/workflow/controller/operator.go (podReconciliation)
 */
import type { Manifest, Pod } from "../cluster/kinds.ts";
import { barePod } from "../workloads.ts";
import { customOwner, Operator, ownedBy, type StopCause, type World } from "./operator.ts";

const WORKFLOW = "build";
/** The first step runs until the test finishes it, and the others end by themselves. */
const STEPS = ["compile", "test", "publish"];
const STEP_MS = 500;

export class ArgoWorkflows extends Operator {
  phase: "Running" | "Succeeded" | "Failed" | "Error" = "Running";
  readonly #owner = customOwner("argoproj.io/v1alpha1", "Workflow", WORKFLOW);
  #stepsDone = 0;

  constructor(world: World) {
    super(world, "argo");
  }

  async finishFirstStep(): Promise<void> {
    const pod = this.pod(`${WORKFLOW}-compile`);
    if (pod) await this.report(pod, "succeeded");
  }

  protected install(): Promise<void> {
    return Promise.resolve();
  }

  protected async reconcile(): Promise<void> {
    if (this.phase !== "Running") return;
    const step = STEPS[this.#stepsDone];
    const stepPhase = this.pod(`${WORKFLOW}-${step}`)?.status?.phase;
    if (step === undefined) this.phase = "Succeeded";
    else if (stepPhase === "Succeeded") this.#stepsDone += 1;
    else if (stepPhase === "Failed") this.phase = "Failed";
    else await this.ensure(this.#podOf(step));
  }

  protected isSettled(): boolean {
    return this.phase !== "Running" || this.isUp(this.pod(`${WORKFLOW}-compile`));
  }

  protected podStopped({ metadata }: Pod, cause: StopCause): void {
    this.phase = "Error";
    this.harm.push(`The workflow failed, as its step ${metadata.name} ${cause}.`);
  }

  #podOf(step: string): Manifest[] {
    const pod = barePod(`${WORKFLOW}-${step}`, {
      namespace: this.namespace,
      labels: { "workflows.argoproj.io/workflow": WORKFLOW, "workflows.argoproj.io/completed": "false" },
      annotations: {
        "workflows.argoproj.io/node-name": `${WORKFLOW}.${step}`,
        ...(step !== STEPS[0] && { "sandbox/run-ms": String(STEP_MS) }),
      },
      scratch: true,
      spec: { restartPolicy: "Never" },
    });
    return ownedBy(this.#owner, pod);
  }
}
