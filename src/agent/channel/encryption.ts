/**
 * Encrypts a request's settings for the agent, since programs on the mailbox server can read its metadata, and Magnum
 * labels may hold passwords. Each request has an X25519 key of its own, from which HKDF derives one for AES-256-GCM.
 */
import * as crypto from "node:crypto";
import { deflateRawSync, inflateRawSync } from "node:zlib";
import { MAX_TEXT_BYTES } from "./encoding.ts";
import { type Ask, askSchema } from "./messages.ts";

const CIPHER = "aes-256-gcm";
const TAG = { authTagLength: 16 };
/** A key encrypts one text only, so the nonce need not vary. */
const NONCE = Buffer.alloc(12);

export interface KeyPair {
  readonly publicKey: string;
  readonly privateKey: crypto.KeyObject;
}

export function newKeyPair(): KeyPair {
  const { publicKey, privateKey } = crypto.generateKeyPairSync("x25519");
  return { publicKey: publicKey.export({ type: "spki", format: "der" }).toString("base64url"), privateKey };
}

function sharedKey({ privateKey }: KeyPair, peer: string, askId: string): Buffer {
  const publicKey = crypto.createPublicKey({ key: Buffer.from(peer, "base64url"), type: "spki", format: "der" });
  return Buffer.from(crypto.hkdfSync("sha256", crypto.diffieHellman({ privateKey, publicKey }), "", askId, 32));
}

/** The request as it is posted to the agent whose card has this key. */
export function encryptAsk(ask: Ask, agentKey: string): Ask {
  const own = newKeyPair();
  const cipher = crypto.createCipheriv(CIPHER, sharedKey(own, agentKey, ask.id), NONCE, TAG);
  const text = deflateRawSync(JSON.stringify({ settings: ask.settings, followers: ask.followers }));
  const data = Buffer.concat([cipher.update(text), cipher.final(), cipher.getAuthTag()]).toString("base64url");
  return { ...ask, settings: {}, followers: [], encrypted: { to: agentKey, from: own.publicKey, data } };
}

/** Undefined if the request is for another key, such as that of the replica before. Its sender then posts it again. */
export function decryptAsk({ encrypted, ...ask }: Ask, own: KeyPair): Ask | undefined {
  if (!encrypted) return ask;
  try {
    const data = Buffer.from(encrypted.data, "base64url");
    const decipher = crypto.createDecipheriv(CIPHER, sharedKey(own, encrypted.from, ask.id), NONCE, TAG);
    decipher.setAuthTag(data.subarray(-TAG.authTagLength));
    const text = Buffer.concat([decipher.update(data.subarray(0, -TAG.authTagLength)), decipher.final()]);
    const content: unknown = JSON.parse(inflateRawSync(text, { maxOutputLength: MAX_TEXT_BYTES }).toString());
    return { ...ask, ...askSchema.pick({ settings: true, followers: true }).parse(content) };
  } catch {
    return undefined;
  }
}
