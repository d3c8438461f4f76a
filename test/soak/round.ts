import type { PulumiProcess, PulumiResult } from "../sandbox/pulumi/stack.ts";
import type { ImageBehaviour } from "../sandbox/servers.ts";
import { untilWhole } from "../sandbox/workloads.ts";
import { LEASE, type SoakEnvironment } from "./environment.ts";
import { demand, MissedError } from "./faults/fault.ts";
import { harm, leftovers } from "./inspection.ts";
import { onPoint } from "./points.ts";
import type { Result } from "./report.ts";
import { type Image, PACES } from "./round-settings.ts";
import type { Plan, Strike } from "./schedule.ts";
import { changeWorkloads, deleteJobs, WORKLOADS } from "./workloads.ts";

/** Only the timeout that a broken image has to reach is short. */
const IMAGES: Record<Image, { behaviour: ImageBehaviour; limits: object }> = {
  good: { behaviour: {}, limits: {} },
  crashing: { behaviour: { crashes: "workloads" }, limits: { readyTimeout: "10s" } },
  "never-ready": { behaviour: { node: "not-ready" }, limits: { bootTimeout: "10s" } },
};
/** A DaemonSet goes on counting deleted Nodes for up to a minute. */
const MOVING = WORKLOADS.filter(({ kind }) => kind !== "DaemonSet");
const RERUNS_PER_FAULT = 2;
const UP_TIMEOUT_MS = 400_000;
const CRASH = /^\s+at \S.*:\d+|Unexpected error|panic/m;

const messageOf = (error: unknown): string =>
  String(error instanceof Error ? error.message : error).split("\n")[0] ?? "";

/** One rollout with its faults, and as many further runs as it takes. */
export class Round {
  readonly #environment: SoakEnvironment;
  readonly #plan: Plan;
  readonly #ups: PulumiProcess[] = [];
  /** In the order in which they ended. */
  readonly #ended: PulumiResult[] = [];
  readonly #violations: string[] = [];
  readonly #proofs = new Map<Strike, string>();
  readonly #misses = new Map<Strike, string>();
  /** The next run waits for these. A fault that lasts for the whole round is not among them. */
  readonly #underWay: Promise<unknown>[] = [];
  readonly #lasting: Promise<unknown>[] = [];
  readonly #over = Promise.withResolvers<undefined>();
  #cancels = 0;

  constructor(environment: SoakEnvironment, plan: Plan) {
    this.#environment = environment;
    this.#plan = plan;
  }

  get transcript(): string {
    const runs = this.#ups.map(({ output }, index) => `# Run ${index + 1}\n${output}`);
    return [...runs, this.#environment.site.log?.() ?? ""].join("\n");
  }

  async play(): Promise<Result> {
    const [environment, plan, startedAt] = [this.#environment, this.#plan, Date.now()];
    const { sandbox } = environment;
    const image = await this.#prepare();
    await this.#arm(plan.strikes);
    this.#up();
    const undoChanges = await this.#changeWorkloads();
    await this.#finish();
    await undoChanges();
    await untilWhole(sandbox.cluster.api, MOVING, 60_000).catch(this.#note);
    this.#violations.push(...((await leftovers(environment, plan, image).catch(this.#note)) ?? []));
    const record = await sandbox.referee.record();
    await deleteJobs(sandbox.cluster.api).catch(this.#note);
    if (plan.image === "good") environment.image = image;
    const { round, pace, hasChanges } = plan;
    return {
      ...{ round, setup: plan.setup.name, image: plan.image, pace, hasChanges },
      faults: plan.strikes.map((strike) => ({
        name: strike.fault.name,
        point: strike.point,
        hasStruck: this.#proofs.has(strike),
        proof: this.#proofs.get(strike) ?? this.#misses.get(strike) ?? "The rollout did not come to that point.",
      })),
      ups: this.#ups.length,
      cancels: this.#cancels,
      evictions: record.evictions.length,
      seconds: (Date.now() - startedAt) / 1000,
      violations: [...harm(environment, record, plan), ...this.#violations],
    };
  }

  /** Returns the id of the round's image. */
  async #prepare(): Promise<string> {
    const [environment, plan] = [this.#environment, this.#plan];
    const { behaviour, limits } = IMAGES[plan.image];
    const image = environment.sandbox.cloud.addImage({ name: `round-${plan.round}`, behaviour });
    const settings = { rollout: { soak: "0s", ...PACES[plan.pace], ...limits } };
    await environment.site.beginRound?.();
    for (const { fault, point } of plan.strikes)
      Object.assign(settings, await fault.prepare?.({ environment, plan, point }));
    await environment.configure(image, settings);
    await environment.sandbox.referee.start();
    return image;
  }

  /** The changes begin with the rollout, and not while the front end starts. */
  async #changeWorkloads(): Promise<() => Promise<void>> {
    const { api } = this.#environment.sandbox.cluster;
    let undo: (() => Promise<void>) | undefined;
    const stopLooking = await onPoint(this.#environment, "lease", () => {
      if (this.#plan.hasChanges) undo ??= changeWorkloads(api, this.#plan.seed);
    });
    return async () => {
      stopLooking();
      await undo?.();
    };
  }

  /** The second fault joins one that lasts. After any other it waits its turn, and may then meet the next run. */
  async #arm([strike, ...later]: readonly Strike[]): Promise<void> {
    if (!strike) return;
    let isDue = true;
    const stopLooking = await onPoint(this.#environment, strike.point, () => {
      if (!isDue) return;
      isDue = false;
      const striking = this.#strike(strike);
      if (strike.fault.lasts) this.#lasting.push(striking);
      else this.#underWay.push(striking.then(() => this.#arm(later)));
    });
    void this.#over.promise.then(stopLooking);
    if (strike.fault.lasts) await this.#arm(later);
  }

  async #strike(strike: Strike): Promise<void> {
    const [environment, plan, { fault, point }] = [this.#environment, this.#plan, strike];
    const cancel = async (): Promise<void> => {
      this.#cancels++;
      await environment.frontEnd.cancel();
    };
    try {
      const holder = (await environment.sandbox.cluster.api.watch("Lease")).get(LEASE)?.spec?.holderIdentity;
      const [runner, up] = [Number(/\(pid (\d+)\)/.exec(holder ?? "")?.[1]), this.#ups.at(-1)];
      demand(up !== undefined && (runner > 0 || fault.lasts === true), "The Lease names no runner.");
      const startRival = (): PulumiProcess => this.#up({ proxied: false });
      const over = this.#over.promise;
      this.#proofs.set(strike, await fault.strike({ environment, plan, point, up, runner, over, cancel, startRival }));
    } catch (error) {
      if (error instanceof MissedError) this.#misses.set(strike, error.message);
      else this.#note(error);
    }
  }

  async #untilIdle(): Promise<void> {
    do await Promise.all([...this.#ups.map(({ done }) => done), ...this.#underWay.splice(0)]);
    while (this.#underWay.length > 0 || this.#ended.length < this.#ups.length);
  }

  async #finish(): Promise<void> {
    const { strikes, image } = this.#plan;
    await this.#untilIdle();
    // The short limits of a broken image's round can run out during any fault, and stop the rollback.
    const mayEnd = image !== "good" || strikes.some(({ fault }) => fault.endsRun);
    if (!this.#isOver() && !mayEnd) this.#violations.push("The faults ended the run.");
    const mostReruns = RERUNS_PER_FAULT * strikes.length;
    for (let reruns = 0; !this.#isOver() && reruns < mostReruns; reruns++) {
      this.#up();
      await this.#untilIdle();
    }
    this.#over.resolve(undefined);
    await Promise.all(this.#lasting);
    this.#environment.proxies.passAll();
    for (const { fault } of strikes) await fault.cleanUp?.(this.#environment);
    if (!this.#isOver()) this.#violations.push(`${mostReruns} more runs did not finish the job.`);
    if (CRASH.test(this.transcript)) this.#violations.push("A run printed a stack trace.");
  }

  #isOver(): boolean {
    const { code, output = "" } = this.#ended.at(-1) ?? {};
    return this.#plan.image === "good" ? code === 0 : code !== 0 && /rolled\s+back\s+to\s/.test(output);
  }

  #up(options?: { proxied: boolean }): PulumiProcess {
    const up = this.#environment.up(options);
    const overdue = setTimeout(() => {
      this.#violations.push(`A run was still going after ${UP_TIMEOUT_MS / 1000} s.`);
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
    this.#violations.push(messageOf(error));
    return undefined;
  };
}
