import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

export const ROOT = join(import.meta.dirname, "../../..");

export const read = (path) => readFileSync(join(ROOT, path), "utf8");

const isOurs = ({ name }) => !name.startsWith(".") && name !== "node_modules" && name !== "dist";

/** The project's own files below a folder, as paths from the root. */
export const filesIn = (folder, ending) =>
  readdirSync(join(ROOT, folder), { withFileTypes: true })
    .filter(isOurs)
    .flatMap((entry) => (entry.isDirectory() ? filesIn(join(folder, entry.name), ending) : join(folder, entry.name)))
    .filter((path) => path.endsWith(ending));
