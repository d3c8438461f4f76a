/** Glance images for the servers. Each is a tar file that is unpacked over the system in server/os. */
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import type { CloudClient } from "./cloud/client.ts";

/** The workloads read this file of their node, and crash if it is empty. */
export const CA_BUNDLE = "/etc/ssl/certs/ca-certificates.crt";

/** Uploads an image whose nodes report `name` as their `osImage`, and returns its id. */
export async function uploadImage(member: CloudClient, name: string, { isBroken = false } = {}): Promise<string> {
  const folder = mkdtempSync(join(tmpdir(), "image-"));
  const files = { "/etc/os-release": `PRETTY_NAME="${name}"\n`, [CA_BUNDLE]: isBroken ? "" : "certificates\n" };
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), text);
  }
  const description = { name, disk_format: "raw", container_format: "bare" };
  const { id } = await member.call<{ id: string }>("glance", "POST /v2/images", description);
  await member.call("glance", `PUT /v2/images/${id}/file`, execFileSync("tar", ["--create", "-C", folder, "etc"]));
  return id;
}
