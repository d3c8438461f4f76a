import { existsSync, realpathSync } from "node:fs";
import { delimiter, join } from "node:path";
import { pathToFileURL } from "node:url";

export const CHECKOUT = join(import.meta.dirname, "../../..");
const TOOLS = join(CHECKOUT, ".tools");

function toolFolders(): string[] {
  const choice = process.env.SANDBOX_PULUMI ?? "";
  if (choice === "") return [join(TOOLS, "bin")];
  if (choice !== "current") throw new Error(`SANDBOX_PULUMI is "${choice}". Set it to "current" or leave it unset.`);
  const current = join(TOOLS, "pulumi-current/bin");
  if (!existsSync(current))
    throw new Error('The current Pulumi is not built. Run "npm run setup -- --current-pulumi".');
  return [current, join(TOOLS, "bin")];
}

/** The variables that keep Pulumi's state and settings in `folder`, and Pulumi off the network. */
export function pulumiVariables(folder: string): Record<string, string> {
  return {
    // Pulumi warns of a plugin that it reaches by another path than its own real one.
    PATH: [...toolFolders().map((tools) => (existsSync(tools) ? realpathSync(tools) : tools)), process.env.PATH].join(
      delimiter,
    ),
    PULUMI_HOME: join(folder, "home"),
    PULUMI_BACKEND_URL: pathToFileURL(folder).href,
    PULUMI_CONFIG_PASSPHRASE: "sandbox",
    PULUMI_SKIP_UPDATE_CHECK: "true",
    PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION: "true",
    // Every update starts Node several times over the same large modules.
    NODE_COMPILE_CACHE: join(TOOLS, "compile-cache"),
  };
}

/** For tests, whose processes live for seconds: these trade memory and top speed for less CPU at the start. */
export const QUICK_START = {
  SANDBOX_NODE_FLAGS: "--min-semi-space-size=32 --max-semi-space-size=32 --no-opt --single-threaded-gc",
  GOGC: "400",
};

/** Our own environment, less whatever could lead to the developer's real backend, cloud or cluster. */
export function inheritedVariables(): NodeJS.ProcessEnv {
  const leadsOutside = /^(PULUMI_|OS_|OTEL_|KUBERNETES_|(https?|all|grpc)_proxy$)/i;
  const kept = Object.entries(process.env).filter(([name]) => !leadsOutside.test(name));
  return { ...Object.fromEntries(kept), KUBECONFIG: "/dev/null" };
}
