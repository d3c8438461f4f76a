import { mkdir, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { messageOf, RolloutError } from "../rollout/errors.ts";
import type { EvidencePort } from "../rollout/ports.ts";
import type { Surroundings } from "./request.ts";

const VARIABLE = "NODE_ROLLOUT_EVIDENCE_DIR";
const DEFAULT_FOLDER = ".node-rollout/evidence";

export function evidenceFiles({ env, cwd }: Surroundings): EvidencePort {
  const folder = resolve(cwd, env[VARIABLE] || DEFAULT_FOLDER);
  return {
    async save(name, text) {
      const path = join(folder, name.replace(/^\.+|[^\w.-]/g, "_"));
      try {
        await mkdir(folder, { recursive: true });
        // A console log can hold a join token.
        await writeFile(path, text, { mode: 0o600 });
      } catch (error) {
        throw new RolloutError(`Cannot save ${path}: ${messageOf(error)}. Set ${VARIABLE} to a writable folder.`);
      }
      return path;
    },
  };
}
