import type { Flavor } from "../servers.ts";

export interface Usage {
  readonly instances: number;
  readonly cores: number;
  readonly ramMiB: number;
}

/** Limits for the whole project, masters included. One that is left out is unlimited. */
export interface Quota extends Partial<Usage> {
  readonly serverGroupMembers?: number;
  readonly ports?: number;
  readonly volumes?: number;
  readonly volumeGiB?: number;
}

/** Nova's reason to refuse so many more servers, if it has one. */
export function overQuota(quota: Quota, usage: Usage, flavor: Flavor, count = 1): string | undefined {
  const demands = [
    ["instances", "instances", count],
    ["cores", "cores", count * flavor.vcpus],
    ["ram", "ramMiB", count * flavor.ramMiB],
  ] as const;
  for (const [name, key, requested] of demands) {
    const limit = quota[key];
    if (limit === undefined || usage[key] + requested <= limit) continue;
    return `Quota exceeded for ${name}: Requested ${requested}, but already used ${usage[key]} of ${limit} ${name}`;
  }
  return undefined;
}
