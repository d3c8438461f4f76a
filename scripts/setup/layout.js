import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";

/** Where things lie in a checkout. */
export function layoutOf(root) {
  const tools = join(root, ".tools");
  return { root, tools, bin: join(tools, "bin") };
}

export const checkout = layoutOf(join(fileURLToPath(import.meta.url), "../../.."));

export function envWithTools(layout, env = process.env) {
  return { ...env, PATH: [layout.bin, join(layout.root, "node_modules/.bin"), env.PATH].join(delimiter) };
}
