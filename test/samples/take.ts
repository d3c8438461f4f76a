/** Adds this release's samples: those of the stories that are named, or of all. It replaces none. */
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { format, resolveConfig } from "prettier";
import { startSandbox } from "../sandbox/index.ts";
import { CHECKOUT } from "../sandbox/pulumi/environment.ts";
import { Rig } from "../support/e2e.ts";
import { pathOf, SAMPLES } from "./samples.ts";
import { anonymous } from "./snapshot.ts";
import { octavia, STORIES } from "./stories.ts";

const { version } = JSON.parse(readFileSync(join(CHECKOUT, "package.json"), "utf8"));
const asked = process.argv.slice(2);
const due = (asked.length > 0 ? asked : Object.keys(STORIES)).filter((story) => !existsSync(pathOf(version, story)));
const unknown = due.find((story) => !Object.hasOwn(STORIES, story));
if (unknown) throw new Error(`There is no story ${unknown}. Choose from ${Object.keys(STORIES).join(", ")}.`);

mkdirSync(join(SAMPLES, version), { recursive: true });
const rig = new Rig();
rig.sandbox = await startSandbox({ extensions: [octavia.extension] });
try {
  for (const story of due) {
    for (const [name, sample] of Object.entries(await STORIES[story](rig))) {
      const filepath = pathOf(version, name);
      const options = { ...(await resolveConfig(filepath)), filepath };
      writeFileSync(filepath, await format(JSON.stringify(anonymous(sample)), options));
      console.log(`Took ${version}/${name}.json`);
    }
  }
} finally {
  await rig.stack?.dispose();
  await rig.sandbox.stop();
}
