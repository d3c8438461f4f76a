import { createHash } from "node:crypto";
import type { NovaSpec } from "./spec/nova.ts";

/** Stored in group names: whatever changes this for an existing config rolls every Nova pool. */
export function machineDigest({ networks, securityGroups, keyPair, serverGroup, zones, userData }: NovaSpec): string {
  const baked = [networks, securityGroups.toSorted(), keyPair, serverGroup, zones.toSorted(), userData];
  return createHash("sha256").update(JSON.stringify(baked)).digest("hex").slice(0, 16);
}
