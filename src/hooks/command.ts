import { type ChildProcess, spawn } from "node:child_process";
import { addAbortListener, once } from "node:events";
import { type HookAttempt, causeCodeOf, type HookFailure } from "./attempt.ts";
import { contextEnvOf } from "./context.ts";
import { sleep } from "../lib/clock.ts";
import { monotonicClock } from "../lib/system-clock.ts";

/** A hook has this long to exit after SIGTERM before it gets SIGKILL. */
const GRACE_MS = 2000;
const GRACE_POLL_MS = 25;
/** A process that the hook left running may hold its output open for ever. */
const OUTPUT_FLUSH_MS = 250;

const running = new Set<ChildProcess>();

// A hook runs in its own process group, which gets no Ctrl-C from the terminal, so it would otherwise outlive this
// process.
process.once("exit", () => running.forEach((child) => signalGroup(child, "SIGKILL")));

/**
 * The watchdog reads a line from this process. If the pipe closes without one, this process has died, perhaps of
 * SIGKILL, which runs no exit handler.
 */
const WATCHDOG = `read -r _ || { kill -s TERM -- "-$1" && sleep ${GRACE_MS / 1000} && kill -s KILL -- "-$1"; }`;

/**
 * Starts a process that kills the hook's process group if this process dies. Returns a function that stops the
 * watchdog.
 */
function startWatchdog({ pid }: ChildProcess): () => void {
  if (process.platform === "win32") return () => undefined;
  const watchdog = spawn("/bin/sh", ["-c", WATCHDOG, "sh", String(pid)], {
    env: { PATH: process.env.PATH },
    stdio: ["pipe", "ignore", "ignore"],
    detached: true,
  });
  // If the watchdog cannot start, the hook still runs.
  watchdog.on("error", () => undefined).stdin.on("error", () => undefined);
  return () => void watchdog.stdin.end("\n");
}

export async function runCommand(
  [program = "", ...args]: readonly string[],
  attempt: HookAttempt,
): Promise<HookFailure> {
  const { context, env, cwd, signal, output } = attempt;
  let child;
  try {
    child = spawn(program, args, { cwd, env: { ...env, ...contextEnvOf(context) }, detached: true });
    await once(child, "spawn");
  } catch (error) {
    return `could not start (${causeCodeOf(error)}). ${spawnErrorAdvice(causeCodeOf(error), program, cwd)}`;
  }
  const { stdin, stdout, stderr } = child;
  const [exited, closed] = [once(child, "exit"), once(child, "close")];
  running.add(child);
  const stopWatchdog = startWatchdog(child);
  for (const stream of [stdout, stderr]) stream.on("data", (chunk: Buffer) => output.add(chunk));
  // A hook need not read its input.
  stdin.on("error", () => undefined).end(`${JSON.stringify(context)}\n`);

  let terminating: Promise<void> | undefined;
  const listener = addAbortListener(signal, () => void (terminating = terminateGroup(child)));
  await exited;
  listener[Symbol.dispose]();
  await terminating;
  running.delete(child);
  stopWatchdog();
  await Promise.race([closed, sleep(monotonicClock, OUTPUT_FLUSH_MS)]);
  for (const stream of [stdin, stdout, stderr]) stream.destroy();

  if (terminating) throw signal.reason;
  if (child.exitCode === null) return `was ended by ${child.signalCode ?? "a signal"}.`;
  return child.exitCode === 0 ? undefined : `exited with status ${child.exitCode}.`;
}

function spawnErrorAdvice(code: string, program: string, cwd: string): string {
  if (code === "EACCES") return "Make it executable.";
  if (/\s/.test(program)) return "Give each argument as an item of its own under run, or use shell.";
  return `Check that it is on PATH or relative to ${cwd}, and that its #! line is right.`;
}

async function terminateGroup(child: ChildProcess): Promise<void> {
  const deadline = performance.now() + GRACE_MS;
  for (let alive = signalGroup(child, "SIGTERM"); alive; alive = signalGroup(child, 0)) {
    if (performance.now() >= deadline) {
      signalGroup(child, "SIGKILL");
      return;
    }
    await sleep(monotonicClock, GRACE_POLL_MS);
  }
}

/** Returns false if the group has no process left. */
function signalGroup(child: ChildProcess, signal: NodeJS.Signals | 0): boolean {
  if (child.pid === undefined) return false;
  // Windows has no process groups.
  if (process.platform === "win32") return child.kill(signal);
  try {
    return process.kill(-child.pid, signal);
  } catch {
    return false;
  }
}
