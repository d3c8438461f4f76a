import { spawn } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { constants } from "node:os";
import { until } from "../until.ts";

export interface PulumiResult {
  /** The exit code, or 128 plus the number of the signal that ended the CLI. */
  readonly code: number;
  /** Standard output and standard error, interleaved as a terminal would show them. */
  readonly output: string;
  readonly stdout: string;
}

export interface PulumiProcess {
  /** What the CLI has printed so far. */
  readonly output: string;
  readonly done: Promise<PulumiResult>;
  /** Fails, showing the output, if the CLI ends or the time runs out with no match. */
  waitForOutput(pattern: RegExp, timeoutMs?: number): Promise<RegExpMatchArray>;
  /** Signals the CLI alone. Its providers have to notice for themselves, as they must in real life. */
  kill(signal: NodeJS.Signals): void;
}

export interface RunOptions {
  /** Added to the stack's environment; `undefined` removes a variable. */
  readonly env?: NodeJS.ProcessEnv;
  readonly onOutput?: (text: string) => void;
}

/** Pulumi's YAML host never notices that its CLI has died, and would outlive the test. */
function yamlHostsOf(parent: number): number[] {
  const read = (path: string): string => {
    try {
      return readFileSync(`/proc/${path}`, "utf8");
    } catch {
      // The process has ended meanwhile.
      return "";
    }
  };
  const pids = readdirSync("/proc").map(Number).filter(Boolean);
  const isChild = (pid: number): boolean => read(`${pid}/status`).includes(`\nPPid:\t${parent}\n`);
  return pids.filter((pid) => isChild(pid) && read(`${pid}/cmdline`).includes("pulumi-language-yaml"));
}

export function startProcess(
  [program, ...args]: readonly [string, ...string[]],
  cwd: string,
  options: RunOptions,
): PulumiProcess {
  const child = spawn(program, args, { cwd, env: options.env, stdio: ["ignore", "pipe", "pipe"] });
  let output = "";
  let stdout = "";
  let ended = false;
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding("utf8").on("data", (text: string) => {
      output += text;
      if (stream === child.stdout) stdout += text;
      options.onOutput?.(text);
    });
  }
  const done = new Promise<PulumiResult>((resolve, reject) => {
    child.once("error", (cause) => reject(new Error(`Could not start ${program}. Run "npm run setup".`, { cause })));
    child.once("close", (code, signal) => {
      ended = true;
      resolve({ code: code ?? 128 + (signal ? constants.signals[signal] : 0), output, stdout });
    });
  });
  return {
    get output() {
      return output;
    },
    done,
    async waitForOutput(pattern, timeoutMs) {
      const settled = (): boolean => ended || output.search(pattern) >= 0;
      await until(String(pattern), settled, timeoutMs).catch(() => undefined);
      const match = output.match(pattern);
      if (match) return match;
      throw new Error(
        `${program} ${ended ? "ended" : "is still running"} without printing ${String(pattern)}:\n${output}`,
      );
    },
    kill(signal) {
      const hosts = signal === "SIGKILL" && !ended ? yamlHostsOf(Number(child.pid)) : [];
      child.kill(signal);
      for (const pid of hosts) process.kill(pid, "SIGKILL");
    },
  };
}
