/** Runs the real `tofu`, with no way to a registry. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { CHECKOUT, inheritedVariables } from "../sandbox/pulumi/environment.ts";

export const BIN = join(CHECKOUT, ".tools/bin");
export const APPLY = ["apply", "-auto-approve"];
export const SOURCE = "terraform.local/node-rollout/noderollout";

/** Returns the variables with which `tofu` takes these providers, and the package, from this checkout. */
export function fromCheckout(folder: string, sources = [SOURCE]) {
  const overrides = sources.map((source) => `"${source}" = "${BIN}"`).join("\n");
  const env = { TF_CLI_CONFIG_FILE: join(folder, "cli.tfrc"), NODE_ROLLOUT_COMMAND: join(folder, "node-rollout") };
  writeFileSync(env.TF_CLI_CONFIG_FILE, `provider_installation {\ndev_overrides {\n${overrides}\n}\n}\n`);
  const script = `#!/bin/sh\nexec "${process.execPath}" "${join(CHECKOUT, "dist/cli/main.js")}" "$@"\n`;
  writeFileSync(env.NODE_ROLLOUT_COMMAND, script, { mode: 0o755 });
  return env;
}

export function tofuVariables(variables: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  const inherited = Object.entries(inheritedVariables()).filter(([name]) => !/^(TF_|NODE_ROLLOUT_)/.test(name));
  const own = { TF_INPUT: "0", TF_CLI_CONFIG_FILE: "/dev/null", NODE_COMPILE_CACHE: join(BIN, "../compile-cache") };
  return { ...Object.fromEntries(inherited), ...own, ...variables };
}

/** The output has its white space collapsed, because `tofu` wraps its messages. */
export function startTofu(cwd: string, [command = "", ...args]: string[], variables: NodeJS.ProcessEnv) {
  const env = tofuVariables(variables);
  const child = spawn(join(BIN, "tofu"), [command, "-no-color", ...args], { cwd, env, detached: true });
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text: Buffer) => (output += text.toString()));
  const done = once(child, "close").then(([code]) => {
    if (process.env.E2E_VERBOSE) console.log(output);
    return { code: code ?? 137, output: output.replace(/\s+/g, " ") };
  });
  return {
    done,
    kill: (signal: NodeJS.Signals) => child.kill(signal),
    pressCtrlC: () => process.kill(-Number(child.pid), "SIGINT"),
  };
}
