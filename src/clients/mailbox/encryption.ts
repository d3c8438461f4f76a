/**
 * Encrypts a request's settings for the agent, since programs on the mailbox server can read its metadata, and Magnum
 * labels may hold passwords. Each request has an X25519 key of its own, from which HKDF derives one for AES-256-GCM.
 */
import * as crypto from "node:crypto";
import { deflateRawSync, inflateRawSync } from "node:zlib";
import { MAX_TEXT_BYTES } from "./encoding.ts";
import { type AgentRequest, agentRequestSchema } from "./messages.ts";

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

function sharedKey({ privateKey }: KeyPair, peer: string, requestId: string): Buffer {
  const publicKey = crypto.createPublicKey({ key: Buffer.from(peer, "base64url"), type: "spki", format: "der" });
  return Buffer.from(crypto.hkdfSync("sha256", crypto.diffieHellman({ privateKey, publicKey }), "", requestId, 32));
}

/** `agentKey` is the public key in the agent's heartbeat. */
export function encryptRequest(request: AgentRequest, agentKey: string): AgentRequest {
  const own = newKeyPair();
  const cipher = crypto.createCipheriv(CIPHER, sharedKey(own, agentKey, request.id), NONCE, TAG);
  const text = deflateRawSync(JSON.stringify({ settings: request.settings, followers: request.followers }));
  const data = Buffer.concat([cipher.update(text), cipher.final(), cipher.getAuthTag()]).toString("base64url");
  return { ...request, settings: {}, followers: [], encrypted: { to: agentKey, from: own.publicKey, data } };
}

/**
 * Returns undefined if the request is for another key, such as an earlier replica's. Its sender then posts it again.
 */
export function decryptRequest({ encrypted, ...request }: AgentRequest, own: KeyPair): AgentRequest | undefined {
  if (!encrypted) return request;
  try {
    const data = Buffer.from(encrypted.data, "base64url");
    const decipher = crypto.createDecipheriv(CIPHER, sharedKey(own, encrypted.from, request.id), NONCE, TAG);
    decipher.setAuthTag(data.subarray(-TAG.authTagLength));
    const text = Buffer.concat([decipher.update(data.subarray(0, -TAG.authTagLength)), decipher.final()]);
    const content: unknown = JSON.parse(inflateRawSync(text, { maxOutputLength: MAX_TEXT_BYTES }).toString());
    return { ...request, ...agentRequestSchema.pick({ settings: true, followers: true }).parse(content) };
  } catch {
    return undefined;
  }
}
