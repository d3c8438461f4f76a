import type { PulumiProcess, PulumiResult } from "../sandbox/pulumi/stack.ts";
import type { ImageBehaviour } from "../sandbox/servers.ts";
import { untilWhole } from "../sandbox/workloads.ts";
import { demand } from "./faults/fault.ts";
import { harm, leftovers } from "./inspection.ts";
import { onPoint } from "./points.ts";
import { PASS } from "./proxy.ts";
import type { Result } from "./report.ts";
import type { Plan } from "./schedule.ts";
import { LEASE, type SoakEnvironment, WORKLOADS } from "./environment.ts";
import type { Image } from "./round-settings.ts";

/** Only the timeout that a broken image has to reach is short. */
const IMAGES: Record<Image, { behaviour: ImageBehaviour; limits: object }> = {
  good: { behaviour: {}, limits: {} },
  crashing: { behaviour: { crashes: "workloads" }, limits: { readyTimeout: "5s" } },
  "never-ready": { behaviour: { node: "not-ready" }, limits: { bootTimeout: "5s" } },
};
/** A DaemonSet goes on counting deleted Nodes for up to a minute. */
const MOVING = WORKLOADS.filter(({ kind }) => kind !== "DaemonSet");
const MOST_RERUNS = 2;
const UP_TIMEOUT_MS = 240_000;
const CRASH = /^\s+at \S.*:\d+|Unexpected error|panic/m;

const messageOf = (error: unknown): string => String(error instanceof Error ? error.message : error);

/** One rollout with one fault, and as many further runs of `pulumi up` as it takes. */
export class Round {
  readonly #environment: SoakEnvironment;
  readonly #plan: Plan;
  readonly #ups: PulumiProcess[] = [];
  /** In the order in which they ended. */
  readonly #ended: PulumiResult[] = [];
  readonly #violations: string[] = [];
  #cancels = 0;

  constructor(environment: SoakEnvironment, plan: Plan) {
    this.#environment = environment;
    this.#plan = plan;
  }

  get transcript(): string {
    return this.#ups.map(({ output }, index) => `# pulumi up ${index + 1}\n${output}`).join("\n");
  }

  async play(): Promise<Result> {
    const [environment, plan, startedAt] = [this.#environment, this.#plan, Date.now()];
    const { sandbox } = environment;
    const { behaviour, limits } = IMAGES[plan.image];
    const image = sandbox.cloud.addImage({ name: `round-${plan.round}`, behaviour });
    const rollout = { soak: "0s", maxSurge: plan.smallSurge ? 1 : "100%", ...limits };
    await environment.configure(image, { rollout, ...(await plan.fault.prepare?.(environment, plan)) });
    await sandbox.referee.start();

    const proof = await this.#strike().catch(this.#note);
    await this.#finish();
    this.#violations.push(...(await leftovers(environment, plan, image)));
    await untilWhole(sandbox.cluster.api, MOVING, 60_000).catch(this.#note);
    const record = await sandbox.referee.record();
    if (plan.image === "good") environment.image = image;
    return {
      round: plan.round,
      fault: plan.fault.name,
      point: plan.point,
      image: plan.image,
      smallSurge: plan.smallSurge,
      proof,
      ups: this.#ups.length,
      cancels: this.#cancels,
      evictions: record.evictions.length,
      serversRemoved: record.removals.length,
      seconds: (Date.now() - startedAt) / 1000,
      violations: [...harm(record, plan), ...this.#violations],
    };
  }

  async #strike(): Promise<string> {
    const [environment, plan] = [this.#environment, this.#plan];
    const leases = await environment.sandbox.cluster.api.watch("Lease");
    const cancel = (): Promise<void> => {
      this.#cancels++;
      return environment.stack.cancel();
    };
    const strike = async (): Promise<string> => {
      const provider = Number(/\(pid (\d+)\)/.exec(leases.get(LEASE)?.spec?.holderIdentity ?? "")?.[1]);
      demand(provider > 0, "The Lease names no runner.");
      return plan.fault.strike({
        environment,
        plan,
        up,
        provider,
        cancel,
        startRival: () => this.#up({ proxied: false }),
      });
    };
    const striking = Promise.withResolvers<string>();
    let hasStruck = false;
    const stopLooking = await onPoint(environment, plan.point, () => {
      if (!hasStruck) striking.resolve(strike());
      hasStruck = true;
    });
    const up = this.#up();
    // This has no effect if the fault has already been injected.
    void up.done.then(() => striking.reject(new Error(`The rollout ended before the point "${plan.point}".`)));
    return striking.promise.finally(stopLooking);
  }

  async #finish(): Promise<void> {
    const { fault, image } = this.#plan;
    await Promise.all(this.#ups.map(({ done }) => done));
    this.#environment.proxies.rule = PASS;
    // The short limits of a broken image's round can run out during any fault, and stop the rollback.
    if (!this.#isOver() && image === "good" && !fault.endsRun) this.#violations.push("The fault ended the run.");
    for (let reruns = 0; !this.#isOver() && reruns < MOST_RERUNS; reruns++) await this.#up().done;
    if (!this.#isOver()) this.#violations.push(`${MOST_RERUNS} more runs of pulumi up did not finish the job.`);
    if (CRASH.test(this.transcript)) this.#violations.push("A run printed a stack trace.");
  }

  #isOver(): boolean {
    const { code, output = "" } = this.#ended.at(-1) ?? {};
    return this.#plan.image === "good" ? code === 0 : code !== 0 && output.includes("rolled back to ");
  }

  #up(options?: { proxied: boolean }): PulumiProcess {
    const up = this.#environment.up(options);
    const overdue = setTimeout(() => {
      this.#violations.push(`A pulumi up was still running after ${UP_TIMEOUT_MS / 1000} s.`);
      up.kill("SIGKILL");
    }, UP_TIMEOUT_MS).unref();
    this.#ups.push(up);
    void up.done.then((result) => {
      clearTimeout(overdue);
      this.#ended.push(result);
    });
    return up;
  }

  readonly #note = (error: unknown): undefined => {
    this.#violations.push(messageOf(error).split("\n")[0] ?? "");
    return undefined;
  };
}
