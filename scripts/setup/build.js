import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { envWithTools } from "./layout.js";
import { run, say } from "./shell.js";
import { unlessDone } from "./stamp.js";

const SETTINGS = ["package.json", "package-lock.json", "tsconfig.json", "tsconfig.build.json"];

/** Compiles the package, unless no source has changed since the last time. */
export async function build({ layout, env }) {
  const read = (path) => readFileSync(join(layout.root, path), "utf8");
  const sources = JSON.parse(read("tsconfig.build.json"))
    .include.filter((folder) => existsSync(join(layout.root, folder)))
    .flatMap((folder) => readdirSync(join(layout.root, folder), { recursive: true }).map((path) => join(folder, path)))
    .filter((path) => /\.(c?ts|json)$/.test(path))
    .sort();
  const inputs = [...SETTINGS, ...sources].map((path) => [path, read(path)]);
  await unlessDone(layout, { name: "build", inputs, outputs: [join(layout.root, "dist")] }, () => {
    say("building");
    run("npm", ["run", "--silent", "build"], { cwd: layout.root, env: envWithTools(layout, env) });
  });
}
