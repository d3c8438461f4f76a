import { type Command, Option } from "@commander-js/extra-typings";
import type { CommandContext } from "../context.ts";
import type { ExitCode } from "../exit-codes.ts";

const SERVICE_ACCOUNT_DIR = "/var/run/secrets/kubernetes.io/serviceaccount";

const collect = (value: string, earlier: string[] | undefined): string[] => [...(earlier ?? []), value];

export function addAgentCommand(program: Command, context: CommandContext, done: (code: ExitCode) => void): void {
  program
    .command("agent")
    .description("run rollouts from inside the cluster, and drain for Heat or Cluster API")
    .requiredOption("--spec <file>", 'the agent\'s own spec, as YAML or JSON; "-" is standard input')
    .option("--listen <host:port>", "where to serve /healthz, /readyz and /metrics", "127.0.0.1:9464")
    .option("--interval <duration>", "between checks for new requests", "5s")
    .option("--service-account-dir <folder>", "the token and CA to use with no kubeconfig", SERVICE_ACCOUNT_DIR)
    .optionsGroup("To install it:")
    .option("--manifests", "print the Kubernetes objects that run the agent, and exit")
    .option("--image <image>", "the agent's container image")
    .option("--namespace <name>", 'where it runs (default: "node-rollout")')
    .option("--existing-namespace", "leave the Namespace out")
    .addOption(new Option("--clouds <file>", "a clouds.yaml to put in the printed Secret").conflicts("cloudSecret"))
    .option("--cloud-secret <name>", "a Secret of your own that holds clouds.yaml")
    .option("--file <file>", "a script or certificate to mount beside the spec; may be repeated", collect)
    .action(async (options) => {
      if (options.manifests) done(await (await import("./agent-manifests.ts")).printManifests(options, context));
      else done(await (await import("./agent.ts")).agent(options, context));
    });
}
