/** Loads and checks the CA and the client certificate. No message quotes a value that could be a key. */
import { createPrivateKey, type KeyObject, X509Certificate } from "node:crypto";
import { resolve } from "node:path";
import { readTextFile } from "../../lib/text-file.ts";
import { ConfigError, type ConfigFault } from "../../lib/errors.ts";
import { CA_IS_MISSING, type EtcdSpec, isPlain } from "../../config/schema/control-plane.ts";

/** As PEM text. */
export type Credentials = Pick<EtcdSpec, "ca" | "cert" | "key">;

const LOOKS_LIKE_A_PATH = /^[^\n]{1,200}\.\w{1,4}$/;

/** Throws a ConfigError with every fault. */
export function loadCredentials(spec: EtcdSpec, cwd: string): Credentials {
  const faults: ConfigFault[] = [];
  const blame = (key: keyof Credentials, message: string): void => {
    faults.push({ path: `controlPlane.etcd.${key}`, message });
  };

  function textOf(key: keyof Credentials): string | undefined {
    const given = spec[key];
    if (given === undefined || given.includes("-----BEGIN")) return given;
    try {
      return readTextFile(resolve(cwd, given));
    } catch (error) {
      const file = LOOKS_LIKE_A_PATH.test(given) ? resolve(cwd, given) : "such a file";
      const { code = "unknown error" } = error as NodeJS.ErrnoException;
      blame(key, `cannot read ${file} (${code}). Give the path or the text of a PEM file.`);
      return undefined;
    }
  }

  const texts = { ca: textOf("ca"), cert: textOf("cert"), key: textOf("key") };

  function parsed<T>(key: keyof Credentials, what: string, parse: (text: string) => T): T | undefined {
    try {
      return texts[key] === undefined ? undefined : parse(texts[key]);
    } catch {
      blame(key, `holds no ${what} in PEM format.`);
      return undefined;
    }
  }

  // The system's authorities must not stand in for it.
  if (spec.ca === undefined && !spec.endpoints.some(isPlain)) blame("ca", CA_IS_MISSING);
  parsed("ca", "certificate", (text) => new X509Certificate(text));
  const cert = parsed("cert", "certificate", (text) => new X509Certificate(text));
  const key = parsed<KeyObject>("key", "unencrypted private key", createPrivateKey);
  if (cert && key && !cert.checkPrivateKey(key)) blame("key", "is not the key of cert.");
  if (cert && cert.validToDate.getTime() < Date.now()) blame("cert", `ran out on ${cert.validTo}. Renew it.`);
  if (faults.length > 0) throw new ConfigError(faults);
  return texts;
}
