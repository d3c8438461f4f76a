/** Separates the arguments that say how to reach the cluster from those that describe the pool. */
import { secret } from "@pulumi/pulumi";
import { ACCESS_KEYS } from "../../src/config/keys.ts";
import { SECRET_ACCESS_KEYS } from "../../src/config/schema/access.ts";

type AccessKey = (typeof ACCESS_KEYS)[number];

const isAccessKey = (key: string): boolean => ACCESS_KEYS.some((known) => known === key);

export function splitAccess<Args extends Partial<Record<AccessKey, unknown>>>(
  args: Args,
): { access: Record<string, unknown>; pool: Omit<Args, AccessKey> } {
  const valueOf = (key: AccessKey): unknown =>
    args[key] && SECRET_ACCESS_KEYS.includes(key) ? secret(args[key]) : args[key];
  return {
    access: Object.fromEntries(ACCESS_KEYS.map((key) => [key, valueOf(key)])),
    pool: Object.fromEntries(Object.entries(args).filter(([key]) => !isAccessKey(key))) as Omit<Args, AccessKey>,
  };
}
