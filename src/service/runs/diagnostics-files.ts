import { mkdir, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { messageOf, RolloutError } from "../../lib/errors.ts";
import type { DiagnosticsPort } from "../../engine/ports.ts";
import type { ProcessEnvironment } from "../requests.ts";

const VARIABLE = "NODE_ROLLOUT_EVIDENCE_DIR";
const DEFAULT_FOLDER = ".node-rollout/evidence";

/** A relative path stays relative, as a failure's message takes it into Pulumi's state. */
export function diagnosticsFiles({ env, cwd }: ProcessEnvironment): DiagnosticsPort {
  const folder = env[VARIABLE] || DEFAULT_FOLDER;
  return {
    async save(name, text) {
      const path = join(folder, name.replace(/^\.+|[^\w.-]/g, "_"));
      try {
        await mkdir(resolve(cwd, folder), { recursive: true });
        // A console log can hold a join token.
        await writeFile(resolve(cwd, path), text, { mode: 0o600 });
      } catch (error) {
        throw new RolloutError(
          "LocalEnvironmentError",
          `Cannot save ${path}: ${messageOf(error)}. Set ${VARIABLE} to a writable folder.`,
        );
      }
      return path;
    },
  };
}
