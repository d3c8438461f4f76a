/** Relates the pools that the service names to a cluster's MachineDeployments. */
import type { DriverPool } from "../plugin.ts";
import { isDeleting } from "./members.ts";
import type { Deployment } from "./reader.ts";
import { settingsOf } from "./schema.ts";
import { fieldsOf } from "./template.ts";

/** The MachineDeployments whose size a run of this pool may change. */
export function deploymentsOf({ name, journal, specs }: DriverPool, all: readonly Deployment[]): Deployment[] {
  const groups = [specs[0]?.adopt, ...(journal?.generations ?? []).map(({ group }) => group)];
  return all.filter(({ group, pool }) => pool === name || groups.includes(group));
}

/** A new generation copies the present one, so that an operator's edits to it carry over. */
export function sourceOf(pool: DriverPool, all: readonly Deployment[]): Deployment | undefined {
  const { journal, specs } = pool;
  const usable = all.filter((each) => !isDeleting(each));
  const named = (name: string | undefined): Deployment | undefined => usable.find(({ group }) => group === name);
  const own = deploymentsOf(pool, usable);
  return (
    named(journal?.settled?.group) ??
    own.find(({ raw }) => raw.spec.replicas) ??
    named(specs[0]?.adopt) ??
    named(settingsOf(specs[0]).copyOf) ??
    own[0]
  );
}

export const imagePathsOf = (pools: readonly DriverPool[]): string[] =>
  pools
    .flatMap(({ specs, journal }) => [settingsOf(specs[0]), fieldsOf(journal?.settled ?? journal?.operation?.target)])
    .flatMap(({ imagePath }) => imagePath ?? []);
