/** The command line. Each command is loaded only when it runs, so that `--help` and `pause` start quickly. */
import { Command, CommanderError, Option } from "@commander-js/extra-typings";
import { InputError } from "../config/input-error.ts";
import { addAgentCommand } from "./commands/agent-options.ts";
import type { CommandContext } from "./context.ts";
import { formatError, formatProblem } from "./errors.ts";
import { EXIT, type ExitCode } from "./exit-codes.ts";
import { version } from "./version.ts";

const EXIT_CODES = `
Exit codes:
  0    done, or the plan is ready
  1    failed, rolled back or stopped, or the plan is partial
  2    blocked or refused
  3    bad arguments or config
  4    no rollout is under way to pause, resume or abort
  130  interrupted`;

const CONTROL_COMMANDS = [
  ["pause", "hold a running rollout where it is"],
  ["resume", "let a paused rollout go on, or pass its approval gate"],
  ["abort", "roll a running rollout back"],
] as const;

const spec = () => new Option("--spec <file>", 'read the config from YAML or JSON; "-" is standard input');
const owner = () =>
  new Option("--owner <name>", 'who owns the pools of a spec (default: "default")').conflicts("stack");
const cluster = () =>
  new Option("--cluster <name>", "choose a cluster of the config; with no config, take the rest from the environment");
const clusterOfConfig = () => new Option("--cluster <name>", "only this cluster of the config");

function buildProgram(context: CommandContext, done: (code: ExitCode) => void): Command {
  const program = new Command("node-rollout")
    .description("Plan, run and control blue/green rollouts of Kubernetes node pools on OpenStack.")
    .version(version)
    .addHelpText("after", EXIT_CODES)
    .configureOutput({
      writeOut: (text) => context.terminal.write(text),
      writeErr: (text) => context.terminal.printError(text.trimEnd()),
    })
    .exitOverride();
  const command = (name: string, description: string) =>
    program
      .command(name)
      .description(description)
      .addOption(new Option("-s, --stack <name>", "read the config of this Pulumi stack").conflicts("spec"))
      .addOption(new Option("--config-file <file>", "with --stack: instead of Pulumi.<stack>.yaml").conflicts("spec"))
      .addOption(spec());

  command("plan", "forecast what a rollout would do, changing nothing")
    .addOption(clusterOfConfig())
    .addOption(
      new Option("--owner <name>", "with --spec: also check that the pools are this owner's").conflicts("stack"),
    )
    .addOption(new Option("--format <format>", "how to print it").choices(["text", "markdown", "json"]).default("text"))
    .action(async (options) => done(await (await import("./commands/plan.ts")).plan(options, context)));

  command("apply", "bring the pools to their config, with no pulumi up")
    .addOption(clusterOfConfig())
    .addOption(owner())
    .option("-y, --yes", "accepted for scripts: apply never asks")
    .action(async (options) => done(await (await import("./commands/apply.ts")).apply(options, context)));

  program
    .command("destroy")
    .description('delete the pools of a spec, as their onDelete says; for a stack, use "pulumi destroy"')
    .argument("[pools...]", "default: all of the spec")
    .addOption(spec().makeOptionMandatory())
    .addOption(clusterOfConfig())
    .addOption(owner())
    .option("-y, --yes", "do not ask")
    .action(async (pools, options) =>
      done(await (await import("./commands/destroy.ts")).destroy(pools, options, context)),
    );

  command("replace", "swap nodes for new ones on their pool's present image")
    .argument("<nodes...>", "each a node's name, a server's id, an index N, or POOL/N")
    .addOption(clusterOfConfig())
    .option("-y, --yes", "do not ask, not even to power off a node that is unreachable")
    .action(async (nodes, options) =>
      done(await (await import("./commands/replace.ts")).replace(nodes, options, context)),
    );

  command("status", "show each pool and node, and what a rollout waits for")
    .addOption(cluster())
    .option("-w, --watch", "keep showing changes until Ctrl-C")
    .option("--json", "print JSON; with --watch, one line for each change")
    .action(async (options) => done(await (await import("./commands/status.ts")).status(options, context)));

  command("history", "list past rollouts, or write the report of one")
    .argument("[pools...]", "default: all")
    .addOption(cluster())
    .option("--id <id>", "only this rollout")
    .addOption(new Option("--json", "print JSON").conflicts("report"))
    .option("--report <file>", "write the HTML report of the newest rollout listed")
    .action(async (pools, options) =>
      done(await (await import("./commands/history.ts")).history(pools, options, context)),
    );

  command("rollback", "print the config of a pool's generation before, and roll nothing")
    .argument("<pool>")
    .addOption(cluster())
    .option("--write", "also change those keys in the stack's file or the spec")
    .action(async (pool, options) =>
      done(await (await import("./commands/rollback.ts")).rollback(pool, options, context)),
    );

  command("import", "print the config that adopts a cluster's node groups as they are")
    .addOption(cluster())
    .action(async (options) => done(await (await import("./commands/import.ts")).importGroups(options, context)));

  for (const [kind, description] of CONTROL_COMMANDS) {
    command(kind, description)
      .argument("[pools...]", "default: all that are under way")
      .addOption(cluster())
      .action(async (pools, options) =>
        done(await (await import("./commands/control.ts")).control(kind, pools, options, context)),
      );
  }
  addAgentCommand(program, context, done);
  return program;
}

/** Prints any error and returns the exit code, so it never rejects. */
export async function runCommand(args: readonly string[], context: CommandContext): Promise<ExitCode> {
  let code: ExitCode = EXIT.ok;
  let command = "";
  try {
    await buildProgram(context, (result) => (code = result))
      .hook("preAction", (_program, action) => {
        command = [action.name(), ...action.args].join(" ");
      })
      .parseAsync(args, { from: "user" });
    return code;
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT.ok : EXIT.badInput;
    if (context.signal.aborted) {
      const message = "Interrupted. Run the same command again to go on from where it stopped.";
      context.terminal.printError(formatProblem({ reason: "Interrupted", message }, command));
      return EXIT.interrupted;
    }
    context.terminal.printError(`error: ${formatError(error, command)}`);
    return error instanceof InputError ? EXIT.badInput : EXIT.failed;
  }
}
