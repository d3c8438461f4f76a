/** Faults of the runner: its process, its Lease, its hooks and what it has stored. */
import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { until } from "../../sandbox/until.ts";
import type { Point, RoundSettings } from "../round-settings.ts";
import { JOURNAL, LEASE, type SoakEnvironment } from "../environment.ts";
import { demand, type Fault, isRunning, type FaultContext, whileHeld } from "./fault.ts";

const KILLED = 137;
const SECOND_PRESS_MS = 500;
const RIVAL_TIMEOUT_MS = 120_000;

/** An agent goes on by itself. */
const untilStopped = ({ setup }: SoakEnvironment, pid: number): Promise<boolean> =>
  until("the provider to stop", () => setup.hasAgent ?? !isRunning(pid), 20_000);

async function killFrontEnd({ environment, up, runner }: FaultContext): Promise<void> {
  up.kill("SIGKILL");
  const { code } = await up.done;
  demand(code === KILLED, `The front end exited with ${code} before it was killed.`);
  await untilStopped(environment, runner);
}

const kill: Fault = {
  name: "kill",
  endsRun: true,
  async strike(context) {
    await killFrontEnd(context);
    await context.cancel();
    return "the front end died of SIGKILL";
  },
};

const powerCut: Fault = {
  name: "power-cut",
  endsRun: true,
  async strike(context) {
    // The CLI is frozen first, so that neither process sees the other die.
    context.up.kill("SIGSTOP");
    process.kill(context.runner, "SIGKILL");
    await killFrontEnd(context);
    await context.cancel();
    demand((await context.environment.sandbox.cluster.api.get("Lease", LEASE)) !== undefined, "The runner had let go.");
    return "the front end and the runner died of SIGKILL";
  },
};

const ctrlC: Fault = {
  name: "ctrl-c",
  endsRun: true,
  async strike({ plan, up, runner }) {
    up.kill("SIGINT");
    demand(isRunning(runner), "The run had ended.");
    const { code, output } = await up.done;
    // If the update then fails, Pulumi reports only the failure.
    if (plan.image !== "good") return `the front end got SIGINT in mid-run, and exited with ${code}`;
    demand(/update canceled|Interrupt received/.test(output), "The run was not canceled.");
    return `the front end canceled the run, and exited with ${code}`;
  },
};

const ctrlCTwice: Fault = {
  name: "ctrl-c-twice",
  endsRun: true,
  strike: ({ environment, up, runner }) =>
    whileHeld(environment, async () => {
      up.kill("SIGINT");
      // Without a terminal Pulumi does not acknowledge the first signal, and two at once would count as one.
      await delay(SECOND_PRESS_MS);
      up.kill("SIGINT");
      await untilStopped(environment, runner);
      return `the front end was interrupted twice, and exited with ${(await up.done).code}`;
    }),
};

const twoRunners: Fault = {
  name: "two-runners",
  strike: ({ environment, cancel, startRival }) =>
    whileHeld(environment, async () => {
      // Pulumi's own lock would refuse the second run before the product saw it.
      await cancel();
      const { code, output } = await startRival().done;
      assert(code !== 0 && /Another\s+rollout\s+is\s+running/.test(output), "The second runner was not turned away.");
      return "the second runner was turned away";
    }),
};

const lostLease: Fault = {
  name: "lost-lease",
  endsRun: true,
  async strike({ environment, up, runner, cancel, startRival }) {
    process.kill(runner, "SIGSTOP");
    try {
      const leases = await environment.sandbox.cluster.api.watch("Lease");
      await cancel();
      startRival();
      const isTaken = (): boolean => leases.get(LEASE)?.spec?.holderIdentity?.includes(`(pid ${runner})`) === false;
      await until("a second runner to take the Lease", isTaken, RIVAL_TIMEOUT_MS);
    } finally {
      process.kill(runner, "SIGCONT");
    }
    assert((await up.done).code !== 0, "The runner that lost its Lease reported success.");
    return "a second runner took the frozen one's Lease, which woke and failed";
  },
};

const HOOK_AFTER: Partial<Record<Point, string>> = { lease: "preRollout", boot: "nodeReady", proof: "preDrain" };
const HANG_ONCE = 'test -e "$0" || { echo $$ > "$0"; exec sleep 600; }';
const pidFileOf = ({ sandbox }: SoakEnvironment, { round }: RoundSettings): string =>
  join(sandbox.dir, `hook-${round}.pid`);

const hungHook: Fault = {
  name: "hung-hook",
  points: ["lease", "boot", "proof", "canary"],
  endsRun: true,
  needsDrain: true,
  prepare({ environment, plan, point }) {
    // With a broken image the hook gets a second try, so that it is the image that causes the rollback.
    const retries = plan.image === "good" ? 0 : 1;
    const hook = { run: ["sh", "-c", HANG_ONCE, pidFileOf(environment, plan)], timeout: "2s", retries };
    return { hooks: { [HOOK_AFTER[point] ?? "postDrain"]: [hook] } };
  },
  lasts: true,
  async strike({ environment, plan, point, over }) {
    await over;
    const pid = Number(await readFile(pidFileOf(environment, plan), "utf8"));
    await until("the hung hook to be killed", () => !isRunning(pid), 10_000);
    return `a ${HOOK_AFTER[point] ?? "postDrain"} hook hung, and was killed`;
  },
};

const lostJournal: Fault = {
  name: "lost-journal",
  endsRun: true,
  strike: ({ environment }) =>
    whileHeld(environment, async () => {
      const { api } = environment.sandbox.cluster;
      demand((await api.get("ConfigMap", JOURNAL)) !== undefined, "There was no journal to lose.");
      await api.delete("ConfigMap", JOURNAL);
      return "the journal was deleted under the runner";
    }),
};

const lostState: Fault = {
  name: "lost-state",
  endsRun: true,
  async strike(context) {
    await killFrontEnd(context);
    await context.environment.frontEnd.loseState();
    return "the front end was killed, and its state deleted";
  },
};

export const RUNNER_FAULTS = [
  kill,
  powerCut,
  ctrlC,
  ctrlCTwice,
  twoRunners,
  lostLease,
  hungHook,
  lostJournal,
  lostState,
];
