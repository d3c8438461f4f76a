/** Runs `node-rollout` on a spec, in this process, and has the referee judge it. */
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { runCommand } from "../../src/cli/program.ts";
import { inheritedVariables } from "../sandbox/pulumi/environment.ts";
import type { Rig } from "./e2e.ts";

export const environmentOf = ({ sandbox }: Rig) => ({
  ...inheritedVariables(),
  ...sandbox.env,
  NODE_ROLLOUT_EVIDENCE_DIR: sandbox.dir,
  NODE_ROLLOUT_REPORT_DIR: sandbox.dir,
});

export function writeSpec({ sandbox }: Rig, pools: object, cluster = "prod"): string[] {
  const file = join(sandbox.dir, "spec.json");
  writeFileSync(file, JSON.stringify({ cluster, pools }));
  return ["--spec", file];
}

/** With no `answer`, there is no terminal to ask on. */
export function startCommand(rig: Rig, args: string[], { answer = undefined, env = {}, cwd = rig.sandbox.dir } = {}) {
  const stopping = new AbortController();
  let output = "";
  const print = (text: string) => {
    output += `${text}\n`;
    if (process.env.E2E_VERBOSE) console.log(text);
  };
  const terminal = {
    isInteractive: false,
    write: print,
    print,
    printError: print,
    draw: print,
    prompt: async () => answer,
  };
  const context = { env: { ...environmentOf(rig), ...env }, cwd, terminal, signal: stopping.signal };
  return {
    done: runCommand(args, context).then((code) => ({ code, output })),
    interrupt: () => stopping.abort(),
  };
}

/** Judges it on a record of its own. */
export async function command(rig: Rig, args: string[], { code = 0, limits = {}, ...options } = {}) {
  await rig.sandbox.referee.start();
  const run = startCommand(rig, args, options);
  const result = await run.done;
  assert.equal(result.code, code, result.output);
  return rig.judge(run, { fails: code !== 0, limits });
}

/** The keys of a pool that a hook brings to this version. The hook lists its nodes in the sandbox's file "calls". */
export function updatedByHook({ sandbox }: Rig, version: string, steps = ["stage", "reboot"]) {
  const script = join(import.meta.dirname, "rebase.js");
  const run = [process.execPath, script, join(sandbox.dir, "calls"), sandbox.cloud.machinesUrl, ...steps];
  return { inPlace: { method: "hook", version }, hooks: { update: [{ run }] } };
}
