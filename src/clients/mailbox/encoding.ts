/**
 * Stores a value as metadata items `<slot>:0`, `<slot>:1` and so on.
 * Joined, they read `<items>:<checksum>:<deflated JSON>`.
 * For example, 300 characters of data and the header of 17 make two items, of 255 and 62 characters.
 * Every release reads this form, whatever the format of the messages in it.
 */
import { createHash } from "node:crypto";
import { deflateRawSync, inflateRawSync } from "node:zlib";
import type { Metadata } from "../openstack/nova-metadata.ts";

const ITEM_LENGTH = 255;
const CHECKSUM_LENGTH = 12;
const HEADER_LENGTH = "000::".length + CHECKSUM_LENGTH;
export const MAX_TEXT_BYTES = 1 << 20;

export const shortDigest = (text: string): string =>
  createHash("sha256").update(text).digest("hex").slice(0, CHECKSUM_LENGTH);

export function encodeSlot(slot: string, value: unknown): Metadata {
  const data = deflateRawSync(JSON.stringify(value), { level: 9 }).toString("base64url");
  const count = Math.ceil((HEADER_LENGTH + data.length) / ITEM_LENGTH);
  const whole = [String(count).padStart(3, "0"), shortDigest(data), data].join(":");
  const item = (at: number): [string, string] => [
    `${slot}:${at}`,
    whole.slice(at * ITEM_LENGTH, (at + 1) * ITEM_LENGTH),
  ];
  return Object.fromEntries(Array.from({ length: count }, (_, at) => item(at)));
}

export const encodedItemCount = (value: unknown): number => Object.keys(encodeSlot("", value)).length;

export const slotKeys = (slot: string, metadata: Metadata): string[] =>
  Object.keys(metadata).filter((key) => key.replace(/:\d+$/, "") === slot);

/** Returns undefined if the slot is empty, or holds parts of different writes. */
export function decodeSlot(slot: string, metadata: Metadata): unknown {
  const count = Number(/^\d{3}(?=:)/.exec(metadata[`${slot}:0`] ?? "")?.[0] ?? 0);
  const whole = Array.from({ length: count }, (_, at) => metadata[`${slot}:${at}`] ?? "").join("");
  const [, checksum, data = ""] = whole.split(":");
  if (checksum !== shortDigest(data)) return undefined;
  try {
    return JSON.parse(inflateRawSync(Buffer.from(data, "base64url"), { maxOutputLength: MAX_TEXT_BYTES }).toString());
  } catch {
    return undefined;
  }
}
