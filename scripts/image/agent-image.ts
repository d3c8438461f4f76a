/** The agent's image: BusyBox, the Node.js that runs this script, the package's dependencies and its build. */
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, dirname, isAbsolute, join } from "node:path";
import { type Descriptor, writeImage } from "./oci-layout.ts";

const CHECKOUT = join(import.meta.dirname, "../..");

export const BUSYBOX_LAYER = ["--directory", join(CHECKOUT, ".tools/roots/busybox"), "."];

const readJson = (file: string): unknown => JSON.parse(readFileSync(join(CHECKOUT, file), "utf8"));

/** conda writes its own folder into some libraries. Slashes keep the length, and hide the builder's path. */
function copyWithoutCheckoutPath(from: string, to: string): void {
  const path = Buffer.from(`${CHECKOUT}/.tools`).toString("latin1");
  mkdirSync(dirname(to), { recursive: true });
  const text = readFileSync(from, "latin1").replaceAll(path, "/".repeat(path.length));
  writeFileSync(to, text, { encoding: "latin1", mode: 0o755 });
}

function copyNode(root: string): void {
  const copy = (file: string, to: string): void => copyWithoutCheckoutPath(file, join(root, to));
  copy(process.execPath, "usr/local/bin/node");
  const libraries = execFileSync("ldd", [process.execPath], { encoding: "utf8" });
  for (const [, name = "", file = name] of libraries.matchAll(/^\s*(\S+)(?: => (.+))? \(0x/gm)) {
    // The program names its loader by a full path, and finds the other libraries through LD_LIBRARY_PATH.
    if (isAbsolute(name)) copy(file, join("usr", name));
    else if (isAbsolute(file)) copy(file, join("usr/local/lib", basename(name)));
  }
}

function runtimeDependencies(): string[] {
  type Entry = Partial<Record<"dev" | "devOptional" | "optional", boolean>>;
  const { packages } = readJson("package-lock.json") as { packages: Record<string, Entry> };
  const isNeeded = ({ dev, devOptional, optional }: Entry): boolean => !dev && !devOptional && !optional;
  // A nested package comes with the folder of its parent.
  const isTopLevel = (path: string): boolean => path.lastIndexOf("node_modules/") === 0;
  return Object.entries(packages).flatMap(([path, entry]) => (isTopLevel(path) && isNeeded(entry) ? [path] : []));
}

/** Writes the image into the folder `layout`. */
export async function writeAgentImage(layout: string): Promise<{ reference: string; manifest: Descriptor }> {
  const root = mkdtempSync(join(tmpdir(), "node-rollout-image-"));
  try {
    copyNode(root);
    mkdirSync(join(root, "app"));
    symlinkSync("/app/dist/cli/main.js", join(root, "usr/local/bin/node-rollout"));
    // The flag S leaves the targets of symbolic links as they are.
    const underApp = ["--directory", CHECKOUT, "--transform=s,^,app/,S"];
    const reference = `node-rollout:${(readJson("package.json") as { version: string }).version}`;
    const manifest = await writeImage(layout, {
      reference,
      layers: [
        BUSYBOX_LAYER,
        ["--directory", root, "app", "usr"],
        [...underApp, ...runtimeDependencies()],
        [...underApp, "--mode=a+rx", "package.json", "dist"],
      ],
      config: {
        User: "1000:1000",
        Env: ["PATH=/usr/local/bin:/usr/bin", "LD_LIBRARY_PATH=/usr/local/lib"],
        Entrypoint: ["node-rollout"],
        Cmd: ["--help"],
        ExposedPorts: { "9464/tcp": {} },
      },
    });
    return { reference, manifest };
  } finally {
    rmSync(root, { recursive: true });
  }
}
