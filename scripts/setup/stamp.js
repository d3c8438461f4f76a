import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

/** Runs `step` unless it has already succeeded with the same inputs and its outputs are still there. */
export async function unlessDone(layout, { name, inputs, outputs }, step) {
  const file = join(layout.tools, "stamps", name);
  // Links and virtual environments hold absolute paths, so a checkout that has moved starts again.
  const stamp = createHash("sha256")
    .update(JSON.stringify([layout.root, inputs]))
    .digest("hex");
  if ([file, ...outputs].every((path) => existsSync(path)) && readFileSync(file, "utf8") === stamp) return;
  rmSync(file, { force: true });
  await step();
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, stamp);
}
