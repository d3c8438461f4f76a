import { spawn } from "node:child_process";
import { randomInt } from "node:crypto";
import { createSocket } from "node:dgram";
import { type EventEmitter, once } from "node:events";
import { closeSync, openSync, readFileSync } from "node:fs";
import { createServer } from "node:net";

export interface DaemonOptions {
  readonly logFile: string;
  readonly cwd?: string;
  readonly env?: NodeJS.ProcessEnv;
}

export interface Daemon {
  /** Rejects with the end of the log if the program exits without being asked to. Race it against readiness. */
  readonly crashed: Promise<never>;
  stop(): Promise<void>;
}

// The pipe on standard input closes however we die, SIGKILL included, so no program outlives the sandbox.
const DIE_WITH_PARENT = `exec 3<&0; "$@" </dev/null & child=$!; (read -r _ <&3; kill -9 $child) 2>/dev/null & wait $child`;

/** Starts a program that stops with this process. */
export function startDaemon(command: string, args: readonly string[], options: DaemonOptions): Daemon {
  const log = openSync(options.logFile, "a");
  const child = spawn("sh", ["-c", DIE_WITH_PARENT, "sh", command, ...args], {
    cwd: options.cwd,
    env: options.env,
    stdio: ["pipe", log, log],
    detached: true,
  });
  closeSync(log);
  let stopping = false;
  const exited = once(child, "exit");
  const crashed = new Promise<never>((_resolve, reject) => {
    child.once("exit", (code) => {
      if (stopping) return;
      const tail = readFileSync(options.logFile, "utf8").slice(-3000);
      reject(new Error(`${command} exited with code ${String(code)}. The end of its log:\n${tail}`));
    });
  });
  crashed.catch(() => undefined);
  return {
    crashed,
    async stop() {
      stopping = true;
      child.stdin?.destroy();
      await exited;
    },
  };
}

/** The kernel hands out higher ports itself, to any listener or outgoing connection that asks for none. */
const PORTS = [10_000, 32_768] as const;

const listens = (socket: EventEmitter): Promise<boolean> =>
  once(socket, "listening").then(
    () => true,
    () => false,
  );

/**
 * A loopback port for a program that binds it seconds later. Meanwhile no other sandbox is given it, because this
 * process holds the UDP port of the same number until it ends.
 */
export async function freePort(): Promise<number> {
  for (;;) {
    const port = randomInt(...PORTS);
    const claim = createSocket("udp4").bind(port, "127.0.0.1").unref();
    const probe = createServer();
    if ((await listens(claim)) && (await listens(probe.listen(port, "127.0.0.1")))) {
      await once(probe.close(), "close");
      return port;
    }
    claim.close();
  }
}
