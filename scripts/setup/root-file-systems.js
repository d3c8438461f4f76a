import { mkdirSync, readdirSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { privateApt } from "./debian.js";
import { run, say } from "./shell.js";
import { unlessDone } from "./stamp.js";

/** The bases of the container images and of the real stack's servers, each made of Debian's packages. */
export const rootFileSystems = [
  { name: "busybox", packages: ["busybox-static"] },
  { name: "server", packages: ["busybox-static", "containerd", "containernetworking-plugins", "iptables", "mount"] },
];

/** Unpacks the packages and all that they depend on into .tools/roots/<name>. None of their scripts is run. */
export async function installRootFileSystem({ name, packages }, machine) {
  const { layout, env } = machine;
  const root = join(layout.tools, "roots", name);
  await unlessDone(layout, { name: `root-${name}`, inputs: packages, outputs: [root] }, () => {
    say(`unpacking Debian's ${packages.join(", ")}`);
    rmSync(root, { recursive: true, force: true });
    // Packages put their files on either side of these links.
    for (const folder of ["bin", "sbin", "lib", "lib64"]) {
      mkdirSync(join(root, "usr", folder), { recursive: true });
      symlinkSync(`usr/${folder}`, join(root, folder));
    }
    const downloads = join(root, "apt");
    for (const file of download(packages, downloads, machine)) {
      run("sh", ["-c", 'dpkg-deb --fsys-tarfile "$0" | tar -x --keep-directory-symlink -C "$1"', file, root], { env });
    }
    for (const folder of [downloads, join(root, "usr/share/doc")]) rmSync(folder, { recursive: true, force: true });
    linkApplets(join(root, "usr/bin"));
  });
}

function download(packages, folder, machine) {
  const apt = privateApt(folder, machine);
  apt("update");
  // With no record of what this machine has installed, apt names every dependency.
  const plan = apt(
    "-o",
    "Dir::State::status=/dev/null",
    "install",
    "--simulate",
    "--no-install-recommends",
    ...packages,
  );
  apt("download", ...[...plan.matchAll(/^Inst (\S+)/gm)].map(([, name]) => name));
  return readdirSync(folder).flatMap((entry) => (entry.endsWith(".deb") ? [join(folder, entry)] : []));
}

/** BusyBox stands in for each common program that no package has brought. */
function linkApplets(bin) {
  const present = new Set(readdirSync(bin));
  const applets = run(join(bin, "busybox"), ["--list"]).trim().split("\n");
  for (const applet of applets.filter((name) => !present.has(name))) symlinkSync("busybox", join(bin, applet));
}
