/**
 * Puts the user's own user data in front of the join script, as a MIME archive for cloud-init. See
 * https://github.com/canonical/cloud-init/blob/main/cloudinit/user_data.py
 */

/** Base64 in lines of 76 turns 32,768 bytes into 44,267, which leaves 4,882 of Nova's 49,149 for the join script. */
export const MAX_OWN_BYTES = 32_768;

/** cloud-init runs the scripts in the order of their names, and calls those of others "part-001" or "runcmd". */
const SCRIPT_NAME = "zz-kubeadm-join";

const isArchive = (text: string): boolean =>
  /^[\w-]+:/.test(text) && /^content-type:\s*multipart\//im.test(text.split("\n\n", 1)[0] ?? "");

/** Ignition and Talos read their own formats only, so nothing can be added to those. */
export const isForCloudInit = (text: string): boolean =>
  /^\s*(#!|#cloud-|#include|#part-handler|## template: jinja)/i.test(text) || isArchive(text);

/** cloud-init tells the kind of a text/plain part from its first line. Only base64 gets text beyond ASCII through. */
function ownPart(text: string): string {
  if (isArchive(text)) return text;
  const encoded = Buffer.from(text)
    .toString("base64")
    .replace(/.{76}(?!$)/g, "$&\n");
  return `Content-Type: text/plain; charset=utf-8\nContent-Transfer-Encoding: base64\n\n${encoded}`;
}

export function withOwnUserData(script: string, own: string): string {
  let boundary = "node-rollout";
  while (own.includes(`--${boundary}`)) boundary += "-x";
  return [
    `Content-Type: multipart/mixed; boundary="${boundary}"\nMIME-Version: 1.0\n`,
    `--${boundary}`,
    ownPart(own),
    `--${boundary}`,
    `Content-Type: text/x-shellscript\nContent-Disposition: attachment; filename="${SCRIPT_NAME}"\n\n${script}`,
    `--${boundary}--\n`,
  ].join("\n");
}
