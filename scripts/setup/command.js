import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { quoted } from "./shell.js";

/** A launcher and not a link, as the compiler does not make its output executable. */
export function placeCommand({ layout }) {
  const command = [join(layout.bin, "node"), join(layout.root, "dist/cli/main.js")].map(quoted).join(" ");
  mkdirSync(layout.bin, { recursive: true });
  writeFileSync(join(layout.bin, "node-rollout"), `#!/bin/sh\nexec ${command} "$@"\n`, { mode: 0o755 });
}
