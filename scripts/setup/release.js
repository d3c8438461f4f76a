import { createHash } from "node:crypto";
import { createReadStream, createWriteStream, mkdirSync, rmSync } from "node:fs";
import { basename, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { run, SetupError } from "./shell.js";

/** Downloads a release into `folder`, checks it, unpacks it, and returns the folder of its programs. */
export async function installRelease(release, folder) {
  const name = basename(release.url);
  const file = join(folder, name);
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  try {
    const published = checksumOf(name, await download(release.checksums, (response) => response.text()));
    if (!published) throw new SetupError(`${release.checksums} has no checksum for ${name}`);
    await download(release.url, (response) => pipeline(response.body, createWriteStream(file, { mode: 0o755 })));
    const actual = await sha256(file);
    if (actual !== published) {
      throw new SetupError(`${release.url} has the checksum ${actual}, but its makers publish ${published}`);
    }
    unpack(file, folder);
  } catch (error) {
    rmSync(folder, { recursive: true, force: true });
    throw error;
  }
  return join(folder, release.folder);
}

async function download(url, consume) {
  try {
    const response = await fetch(url);
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    return await consume(response);
  } catch (error) {
    throw new SetupError(`could not download ${url}: ${error.cause?.message || error.message}`);
  }
}

/** Reads the output of sha256sum, or a file that holds one checksum and no name. */
function checksumOf(name, listing) {
  const rows = listing
    .trim()
    .split("\n")
    .map((line) => line.trim().split(/\s+\*?/));
  if (rows.length === 1 && rows[0].length === 1) return rows[0][0];
  return rows.find(([, listed = ""]) => basename(listed) === name)?.[0];
}

async function sha256(file) {
  const hash = createHash("sha256");
  for await (const chunk of createReadStream(file)) hash.update(chunk);
  return hash.digest("hex");
}

function unpack(file, folder) {
  if (file.endsWith(".tar.gz")) run("tar", ["-xzf", file, "-C", folder]);
  else if (file.endsWith(".zip")) run("unzip", ["-q", file, "-d", folder]);
  else return;
  rmSync(file);
}
