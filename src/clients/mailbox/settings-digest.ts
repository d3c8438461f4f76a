/** A report names the settings of its request by this digest. */
import type { RawPoolSettings } from "../../config/agent-settings.ts";
import { shortDigest } from "./encoding.ts";
import { isMapping } from "../../lib/mapping.ts";

const inKeyOrder = (_: string, value: unknown): unknown =>
  isMapping(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;

export const digestOfSettings = (sent: RawPoolSettings): string => shortDigest(JSON.stringify(sent, inKeyOrder));
