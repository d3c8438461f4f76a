import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { findOnPath, quoted, run, say, SetupError } from "./shell.js";

const SHARE = "/usr/share/";
/** As long as SHARE, so that it fits in its place in a program. The launcher opens the unpacked folder as 9. */
const UNPACKED_SHARE = "/dev/fd/9//";

/** apt-get with package lists of its own, so that it needs no root and leaves the machine's alone. */
export function privateApt(folder, machine) {
  if (findOnPath("apt-get", machine).length === 0) throw new SetupError("there is no apt-get on PATH");
  const lists = join(folder, "lists");
  mkdirSync(join(lists, "partial"), { recursive: true });
  const settings = [`Dir::State::Lists=${lists}`, `Dir::Cache=${folder}`, "Debug::NoLocking=1"];
  return (...args) =>
    run("apt-get", [...settings.flatMap((setting) => ["-o", setting]), ...args], { env: machine.env, cwd: folder });
}

function unpack(name, root, machine) {
  const downloads = join(root, "apt");
  const apt = privateApt(downloads, machine);
  apt("update");
  const missing = apt("install", "--simulate", "--no-install-recommends", name).matchAll(/^Inst (lib(?!js-)\S+)/gm);
  apt("download", name, ...[...missing].map(([, library]) => library));
  for (const file of readdirSync(downloads).filter((entry) => entry.endsWith(".deb"))) {
    run("dpkg-deb", ["--extract", join(downloads, file), root], { env: machine.env });
  }
  rmSync(downloads, { recursive: true });
}

/** Points a program at the unpacked copy of data that it reads from a fixed place under /usr/share. */
function relocate(file, data) {
  const program = readFileSync(file, "latin1");
  writeFileSync(file, program.replaceAll(SHARE + data, UNPACKED_SHARE + data), "latin1");
}

/** Unpacks a package and the libraries that it lacks, and returns its launcher's folder. No service is started. */
export function installFromDebian({ name, debian }, machine) {
  say(`unpacking Debian's ${debian.package}`);
  const root = join(machine.layout.tools, "debian", name);
  rmSync(root, { recursive: true, force: true });
  unpack(debian.package, root, machine);
  const file = join(root, debian.file);
  if (debian.data) relocate(file, debian.data);

  const libraries = readdirSync(root, { recursive: true }).filter((path) => /\.so(\.\d+)*$/.test(path));
  const libraryPath = [...new Set(libraries.map((path) => dirname(join(root, path))))].join(":");
  const lines = [
    "#!/bin/sh",
    ...(libraryPath ? [`export LD_LIBRARY_PATH=${quoted(libraryPath)}`] : []),
    `exec ${quoted(file)} "$@" 9<${quoted(join(root, SHARE))}`,
  ];
  const launchers = join(root, "launchers");
  mkdirSync(launchers);
  writeFileSync(join(launchers, name), `${lines.join("\n")}\n`, { mode: 0o755 });
  return launchers;
}
