/** Loads and checks the CA and the client certificate. No message quotes a value that could be a key. */
import { createPrivateKey, type KeyObject, X509Certificate } from "node:crypto";
import { resolve } from "node:path";
import { readTextFile } from "../../lib/text-file.ts";
import { ConfigError, type FieldError } from "../../lib/errors.ts";
import { CA_IS_MISSING, type EtcdSpec, isPlainHttp } from "../../config/schema/control-plane.ts";

/** Each value is PEM text. */
export type EtcdCredentials = Pick<EtcdSpec, "ca" | "cert" | "key">;

const LOOKS_LIKE_A_PATH = /^[^\n]{1,200}\.\w{1,4}$/;

/** Throws one ConfigError that lists every field error. */
export function loadEtcdCredentials(spec: EtcdSpec, cwd: string): EtcdCredentials {
  const fieldErrors: FieldError[] = [];
  const addFieldError = (key: keyof EtcdCredentials, message: string): void => {
    fieldErrors.push({ path: `controlPlane.etcd.${key}`, message, reason: "EtcdUnreachable" });
  };

  function readPem(key: keyof EtcdCredentials): string | undefined {
    const given = spec[key];
    if (given === undefined || given.includes("-----BEGIN")) return given;
    try {
      return readTextFile(resolve(cwd, given));
    } catch (error) {
      const file = LOOKS_LIKE_A_PATH.test(given) ? resolve(cwd, given) : "such a file";
      const { code = "unknown error" } = error as NodeJS.ErrnoException;
      addFieldError(key, `cannot read ${file} (${code}). Give the path or the text of a PEM file.`);
      return undefined;
    }
  }

  const texts = { ca: readPem("ca"), cert: readPem("cert"), key: readPem("key") };

  function parsed<T>(key: keyof EtcdCredentials, what: string, parse: (text: string) => T): T | undefined {
    try {
      return texts[key] === undefined ? undefined : parse(texts[key]);
    } catch {
      addFieldError(key, `holds no ${what} in PEM format.`);
      return undefined;
    }
  }

  // A CA is required, because the system's trusted authorities must never be used for etcd.
  if (spec.ca === undefined && !spec.endpoints.some(isPlainHttp)) addFieldError("ca", CA_IS_MISSING);
  parsed("ca", "certificate", (text) => new X509Certificate(text));
  const cert = parsed("cert", "certificate", (text) => new X509Certificate(text));
  const key = parsed<KeyObject>("key", "unencrypted private key", createPrivateKey);
  if (cert && key && !cert.checkPrivateKey(key)) addFieldError("key", "is not the key of cert.");
  if (cert && cert.validToDate.getTime() < Date.now()) addFieldError("cert", `ran out on ${cert.validTo}. Renew it.`);
  if (fieldErrors.length > 0) throw new ConfigError(fieldErrors);
  return texts;
}
