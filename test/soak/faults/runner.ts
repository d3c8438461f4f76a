/** Faults of the runner: its process, its Lease, its hooks and what it has stored. */
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { until } from "../../sandbox/until.ts";
import type { Point } from "../points.ts";
import type { Plan } from "../schedule.ts";
import { JOURNAL, LEASE, type Site } from "../site.ts";
import { demand, type Fault, isRunning, type Scene, whileHeld } from "./fault.ts";

const KILLED = 137;
const SECOND_PRESS_MS = 500;
const RIVAL_TIMEOUT_MS = 120_000;

const untilStopped = (pid: number): Promise<boolean> => until("the provider to stop", () => !isRunning(pid), 20_000);

async function killPulumi({ up, provider }: Scene): Promise<void> {
  up.kill("SIGKILL");
  const { code } = await up.done;
  demand(code === KILLED, `pulumi exited with ${code} before it was killed.`);
  await untilStopped(provider);
}

const kill: Fault = {
  name: "kill",
  endsRun: true,
  async strike(scene) {
    await killPulumi(scene);
    await scene.cancel();
    return "pulumi died of SIGKILL, and its provider stopped";
  },
};

const powerCut: Fault = {
  name: "power-cut",
  endsRun: true,
  async strike(scene) {
    // Frozen first, so that neither process sees the other die.
    scene.up.kill("SIGSTOP");
    process.kill(scene.provider, "SIGKILL");
    await killPulumi(scene);
    demand((await scene.site.sandbox.cluster.api.get("Lease", LEASE)) !== undefined, "The runner had let go.");
    await scene.cancel();
    return "pulumi and its provider died of SIGKILL, and left the Lease";
  },
};

const ctrlC: Fault = {
  name: "ctrl-c",
  endsRun: true,
  async strike({ plan, up, provider }) {
    up.kill("SIGINT");
    demand(isRunning(provider), "The run had ended.");
    const { code, output } = await up.done;
    // Of an update that then fails, Pulumi reports only the failure.
    if (plan.image !== "good") return `pulumi got SIGINT while its provider ran, and exited with ${code}`;
    demand(output.includes("update canceled"), "pulumi did not cancel the update.");
    return `pulumi canceled the update, and exited with ${code}`;
  },
};

const ctrlCTwice: Fault = {
  name: "ctrl-c-twice",
  endsRun: true,
  strike: ({ site, up, provider }) =>
    whileHeld(site, async () => {
      up.kill("SIGINT");
      // Off a terminal Pulumi does not acknowledge the first, and two signals at once would count as one.
      await delay(SECOND_PRESS_MS);
      up.kill("SIGINT");
      await untilStopped(provider);
      return `the provider stopped in mid-run, and pulumi exited with ${(await up.done).code}`;
    }),
};

const twoRunners: Fault = {
  name: "two-runners",
  strike: ({ site, cancel, startRival }) =>
    whileHeld(site, async () => {
      // Pulumi's own lock would turn the second away before the product saw it.
      await cancel();
      const { code, output } = await startRival().done;
      demand(code !== 0 && output.includes("Another rollout is running"), "The second runner was not turned away.");
      return "the second runner was turned away";
    }),
};

const lostLease: Fault = {
  name: "lost-lease",
  endsRun: true,
  async strike({ site, up, provider, cancel, startRival }) {
    process.kill(provider, "SIGSTOP");
    try {
      const leases = await site.sandbox.cluster.api.watch("Lease");
      await cancel();
      startRival();
      const isTaken = (): boolean => leases.get(LEASE)?.spec?.holderIdentity?.includes(`(pid ${provider})`) === false;
      await until("a second runner to take the Lease", isTaken, RIVAL_TIMEOUT_MS);
    } finally {
      process.kill(provider, "SIGCONT");
    }
    demand((await up.done).code !== 0, "The runner that lost its Lease reported success.");
    return "a second runner took the frozen one's Lease, which woke and failed";
  },
};

const HOOK_AFTER: Partial<Record<Point, string>> = { lease: "preRollout", boot: "nodeReady", proof: "preDrain" };
const HANG_ONCE = 'test -e "$0" || { echo $$ > "$0"; exec sleep 600; }';
const pidFileOf = ({ sandbox }: Site, { round }: Plan): string => join(sandbox.dir, `hook-${round}.pid`);

const hungHook: Fault = {
  name: "hung-hook",
  points: ["lease", "boot", "proof", "canary"],
  endsRun: true,
  needsDrain: true,
  prepare(site, plan) {
    // With a broken image the hook gets a second try, so that it is the image that causes the rollback.
    const retries = plan.image === "good" ? 0 : 1;
    const hook = { run: ["sh", "-c", HANG_ONCE, pidFileOf(site, plan)], timeout: "2s", retries };
    return { hooks: { [HOOK_AFTER[plan.point] ?? "postDrain"]: [hook] } };
  },
  async strike({ site, plan, up }) {
    await up.done;
    const pid = Number(await readFile(pidFileOf(site, plan), "utf8"));
    await until("the hung hook to be killed", () => !isRunning(pid), 10_000);
    return `a ${HOOK_AFTER[plan.point] ?? "postDrain"} hook hung, and was killed`;
  },
};

const lostJournal: Fault = {
  name: "lost-journal",
  endsRun: true,
  strike: ({ site }) =>
    whileHeld(site, async () => {
      const { api } = site.sandbox.cluster;
      demand((await api.get("ConfigMap", JOURNAL)) !== undefined, "There was no journal to lose.");
      await api.delete("ConfigMap", JOURNAL);
      return "the journal was deleted under the runner";
    }),
};

const lostState: Fault = {
  name: "lost-state",
  endsRun: true,
  async strike(scene) {
    await killPulumi(scene);
    await scene.site.loseState();
    const state = JSON.stringify(await scene.site.stack.exportState());
    demand(!state.includes("urn:pulumi:"), "The state survived.");
    return "pulumi was killed, and its state was empty afterwards";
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
