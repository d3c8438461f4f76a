/** Starting a sandbox costs more than most suites do, so the suites that one process runs hand theirs on. */
import { spawn } from "node:child_process";
import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { type Sandbox, type SandboxOptions, startSandbox } from "../sandbox/index.ts";

interface Loan {
  readonly sandbox: Sandbox;
  /** Undoes what a suite may have added that outlives a reset. */
  restore(): Promise<void>;
}

let idle: Loan | undefined;

/** An idle sandbox is never stopped. Its programs end with this process, and its folder goes once they have. */
function removeAfterExit(dir: string): void {
  const script = 'read -r _; sleep 1; rm -rf "$0"';
  spawn("sh", ["-c", script, dir], { stdio: ["pipe", "ignore", "ignore"], detached: true }).unref();
}

async function start(options?: SandboxOptions): Promise<Loan> {
  const sandbox = await startSandbox(options);
  const { servers, cluster, dir } = sandbox;
  if (!options) removeAfterExit(dir);
  const files = new Set(readdirSync(dir));
  const listeners = servers.eventNames().map((event) => [event, servers.listeners(event)] as const);
  async function restore() {
    sandbox.referee.stop();
    servers.removeAllListeners();
    for (const [event, own] of listeners) for (const listener of own) servers.on(event, listener);
    for (const { metadata } of await cluster.api.list("Namespace", { fieldSelector: "status.phase=Active" })) {
      if (!/^(default$|kube-)/.test(metadata.name)) await cluster.api.delete("Namespace", metadata);
    }
    await sandbox.reset();
    for (const file of readdirSync(dir)) if (!files.has(file)) rmSync(join(dir, file), { recursive: true });
  }
  return { sandbox, restore };
}

/**
 * Gives the enclosing `describe` an empty sandbox: one of its own if there are `options`. After a failure it is
 * not handed on. `release` runs first when the suite ends.
 */
export function useSandbox(
  receive: (sandbox: Sandbox) => void,
  { options = undefined, release = async () => {} } = {},
) {
  let loan: Loan | undefined;
  let failed = false;
  before(async () => {
    if (!options) [loan, idle] = [idle, undefined];
    loan ??= await start(options);
    receive(loan.sandbox);
  });
  afterEach(function () {
    failed ||= this.currentTest.state === "failed";
  });
  after(async () => {
    try {
      await release();
      if (!loan || options || failed || idle) return;
      await loan.restore();
      [idle, loan] = [loan, undefined];
    } finally {
      await loan?.sandbox.stop();
    }
  });
}
