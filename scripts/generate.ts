/** Rewrites the files that are derived from the schemas. A unit test fails while one of them is out of date. */
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { generateFiles, ROOT } from "./generate/files.ts";

for (const [path, text] of await generateFiles()) writeFileSync(join(ROOT, path), text);
