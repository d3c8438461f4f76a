/** Certificates as in RFC 5280. Node can read them but not make them. */
import { generateKeyPairSync, type KeyObject, sign, X509Certificate } from "node:crypto";
import { isIPv4 } from "node:net";

export interface Identity {
  readonly cert: string;
  readonly key: string;
}

export interface Authority {
  readonly cert: string;
  /** For a server at these host names and IPv4 addresses, and for a client. */
  issue(name: string, hosts?: readonly string[]): Identity;
}

interface Issuer {
  readonly name: string;
  readonly key: KeyObject;
}

function der(tag: number, ...parts: Buffer[]): Buffer {
  const body = Buffer.concat(parts);
  const size = body.length < 256 ? [body.length] : [body.length >> 8, body.length & 255];
  return Buffer.from([tag, ...(body.length < 128 ? [] : [0x80 + size.length]), ...size, ...body]);
}

const sequence = (...parts: Buffer[]): Buffer => der(0x30, ...parts);
const oid = (hex: string): Buffer => der(0x06, Buffer.from(hex, "hex"));
const integer = (value: number): Buffer => der(0x02, Buffer.from([value]));

const TRUE = der(0x01, Buffer.from([255]));
const COMMON_NAME = oid("550403");
const SUBJECT_ALT_NAME = oid("551d11");
const BASIC_CONSTRAINTS = oid("551d13");
const ECDSA_WITH_SHA256 = sequence(oid("2a8648ce3d040302"));

const nameOf = (name: string): Buffer => sequence(der(0x31, sequence(COMMON_NAME, der(0x0c, Buffer.from(name)))));

function altNames(hosts: readonly string[]): Buffer {
  const names = hosts.map((host) =>
    isIPv4(host) ? der(0x87, Buffer.from(host.split(".").map(Number))) : der(0x82, Buffer.from(host)),
  );
  return sequence(SUBJECT_ALT_NAME, der(0x04, sequence(...names)));
}

function certify(name: string, extension: Buffer, issuer?: Issuer): Identity & { signer: Issuer } {
  const { publicKey, privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const signer = { name, key: privateKey };
  const by = issuer ?? signer;
  const validity = sequence(der(0x17, Buffer.from("200101000000Z")), der(0x17, Buffer.from("491231235959Z")));
  const [version3, serial] = [der(0xa0, integer(2)), integer(1)];
  const subject = [nameOf(name), publicKey.export({ type: "spki", format: "der" }), der(0xa3, sequence(extension))];
  const body = sequence(version3, serial, ECDSA_WITH_SHA256, nameOf(by.name), validity, ...subject);
  const signature = der(0x03, Buffer.from([0]), sign("sha256", body, by.key));
  return {
    cert: new X509Certificate(sequence(body, ECDSA_WITH_SHA256, signature)).toString(),
    key: privateKey.export({ type: "pkcs8", format: "pem" }).toString(),
    signer,
  };
}

/** A self-signed certificate for a host name and 127.0.0.1. */
export function selfSigned(host: string): Identity {
  const { cert, key } = certify("sandbox", altNames([host, "127.0.0.1"]));
  return { cert, key };
}

export function createAuthority(name: string): Authority {
  const root = certify(name, sequence(BASIC_CONSTRAINTS, TRUE, der(0x04, sequence(TRUE))));
  return {
    cert: root.cert,
    issue(subject, hosts = []) {
      const { cert, key } = certify(subject, altNames([subject, ...hosts]), root.signer);
      return { cert, key };
    },
  };
}
