/** Remembers what one plan or apply does with each pool, since Terraform shows a provider one resource at a time. */
import { createHash } from "node:crypto";
import { ConfigError } from "../lib/errors.ts";
import { textOf } from "./inputs.ts";
import { type Attributes, UNKNOWN } from "./protocol.ts";

type Keys = readonly string[];

/**
 * Two resources mean the same pool if they share a key. There is one for each spelling of the cluster and for each of
 * the names. Returns none while the place is unknown.
 */
export function poolKeys(attributes: Attributes, clusterId: unknown, names = [attributes.name]): string[] {
  const place = ["cloud", "region", "management_kubeconfig", "management_context"].map(
    (key) => attributes[key] ?? null,
  );
  if ([...place, attributes.cluster, ...names].includes(UNKNOWN)) return [];
  const known = (values: readonly unknown[]): string[] => values.flatMap((value) => textOf(value) ?? []);
  return known([attributes.cluster, clusterId]).flatMap((cluster) =>
    known(names).map((name) =>
      createHash("sha256")
        .update(JSON.stringify([place, cluster, name]))
        .digest("hex"),
    ),
  );
}

/** These are the pools that an apply of the resource would take over. */
export const successorKeys = (attributes: Attributes, clusterId: unknown): string[] =>
  poolKeys(attributes, clusterId, [attributes.name, attributes.renamed_from]);

/** These stand in for a resource's keys while the plan cannot tell its cluster. */
export const nameKeys = (...names: readonly unknown[]): string[] =>
  names.flatMap((name) => (textOf(name) === undefined ? [] : `name ${String(textOf(name))}`));

export const ownerKey = (id: unknown): string => `owner ${textOf(id) ?? ""}`;

const conflict = (message: string): ConfigError =>
  new ConfigError([{ path: "", reason: "OwnershipConflict", message }]);

const movedConflict = (): ConfigError =>
  conflict(
    "This plan destroys the pool under one address and declares it under another, which would delete its servers. " +
      'Add a "moved" block from the old address to the new one, or forget the old one with "state rm". ' +
      "If they are two pools of one name, make the two changes in two applies.",
  );

export class RunMemory {
  readonly #claims = new Map<string, string>();
  readonly #toKeep = new Set<string>();
  readonly #toDestroy = new Set<string>();
  readonly #applied = new Set<string>();
  readonly #released = new Map<string, Attributes>();

  hasCreated = false;

  claim(keys: Keys, claim: string): void {
    if (keys.some((key) => (this.#claims.get(key) ?? claim) !== claim))
      throw conflict("Another resource declares the same pool in the same cluster. Give each its own name.");
    for (const key of keys) this.#claims.set(key, claim);
  }

  planKeep(keys: Keys): void {
    if (keys.some((key) => this.#toDestroy.has(key))) throw movedConflict();
    for (const key of keys) this.#toKeep.add(key);
  }

  planDestroy(keys: Keys): void {
    if (keys.some((key) => this.#toKeep.has(key))) throw movedConflict();
    for (const key of keys) this.#toDestroy.add(key);
  }

  markApplied(keys: Keys): void {
    for (const key of keys) this.#applied.add(key);
  }

  wasApplied(keys: Keys): boolean {
    return keys.some((key) => this.#applied.has(key));
  }

  /** Keeps the state of a replaced resource for the create that follows. */
  release(keys: Keys, state: Attributes): void {
    for (const key of keys) this.#released.set(key, state);
  }

  released(keys: Keys): Attributes | undefined {
    return keys.map((key) => this.#released.get(key)).find(Boolean);
  }
}
