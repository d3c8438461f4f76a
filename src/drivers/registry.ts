import type { z } from "zod";
import type { ParsedBasePool } from "../config/schema/base-pool.ts";
import type { GroupSettings } from "../engine/model/cloud.ts";
import type { Node } from "../engine/model/cluster.ts";
import type { DriverRules } from "../engine/model/driver-rules.ts";
import type { FieldError } from "../lib/errors.ts";
import type { Cluster, DriverPlugin, DriverPool } from "./plugin.ts";

/** A journal holds the groups of one driver, so a pool keeps its driver for life. */
export function driverChangeError(from: DriverPlugin, to: DriverPlugin): FieldError {
  const change = to.config.selector === undefined ? "taken from" : "added to";
  return {
    path: to.config.selector ?? from.config.selector ?? "",
    reason: "ImmutableField",
    message:
      `cannot be ${change} a ${from.title} pool. Declare a pool of another name, apply that, ` +
      "and then remove this one, which drains it.",
  };
}

/** Finds the driver for a pool, a group or a Node. If two match, the one that is listed first wins. */
export class DriverRegistry {
  readonly all: readonly DriverPlugin[];
  /** The driver of a pool that has no selector key. */
  readonly default: DriverPlugin;

  constructor(all: readonly [DriverPlugin, ...DriverPlugin[]]) {
    this.all = all;
    [this.default] = all;
  }

  get poolKeys(): z.ZodRawShape {
    return Object.fromEntries(this.all.flatMap(({ config }) => Object.entries(config.keys)));
  }

  get agentKeys(): z.ZodRawShape {
    return Object.fromEntries(this.all.flatMap(({ config }) => Object.entries(config.agentKeys ?? {})));
  }

  get secretPaths(): (readonly string[])[] {
    return this.all.flatMap(({ config }) => config.secretPaths);
  }

  named(name: string): DriverPlugin {
    const driver = this.all.find((each) => each.name === name);
    if (!driver) throw new Error(`There is no driver named ${name}.`);
    return driver;
  }

  /** `pool` may be raw config or a parsed spec. */
  ofConfig(pool: unknown): DriverPlugin {
    const hasKey = (key: string | undefined): boolean =>
      key !== undefined && typeof pool === "object" && pool !== null && Reflect.get(pool, key) !== undefined;
    return this.all.find(({ config }) => hasKey(config.selector)) ?? this.default;
  }

  /** `settings` may be those of a group, or those that a journal has inherited. */
  ofSettings(settings: GroupSettings): DriverPlugin {
    return this.all.find((driver) => driver.ownsSettings?.(settings)) ?? this.default;
  }

  /** The names of the drivers that have some of these pools in a cluster that another driver knows. */
  guestsIn(cluster: Cluster, pools: readonly DriverPool[]): string[] {
    return this.all
      .filter(({ name, sharesClusters }) => sharesClusters && name !== cluster.driver)
      .map(({ name }) => name)
      .filter((name) => pools.some(({ driver }) => driver === name));
  }

  configErrors(pool: ParsedBasePool): FieldError[] {
    const selected = this.ofConfig(pool);
    return this.all.flatMap(({ config }) => config.errors(pool, selected));
  }

  rulesOf(driver: DriverPlugin): DriverRules {
    return {
      ...driver.rules,
      foreignGroupError: (settings) => {
        const owner = this.ofSettings(settings);
        return owner === driver ? undefined : driverChangeError(owner, driver);
      },
    };
  }

  recognizing(reference: string, nodes: readonly Node[]): DriverPlugin | undefined {
    return this.all.find((driver) => driver.recognizesCluster?.(reference, nodes));
  }

  serverIdOf(providerId: string, node: Pick<Node, "annotations">): string | undefined {
    return this.all.map((driver) => driver.serverIdOf(providerId, node)).find((id) => id !== undefined);
  }
}
