/** The list of drivers. The first is the default. */
import type { BasePoolSpec } from "../config/schema/base-pool.ts";
import type { Template } from "../engine/journal.ts";
import type { Flavor } from "../engine/model/cloud.ts";
import { clusterApiPlugin } from "./cluster-api/index.ts";
import { magnumPlugin } from "./magnum/index.ts";
import { novaPlugin } from "./nova/index.ts";
import { DriverRegistry } from "./registry.ts";

const PLUGINS = [magnumPlugin, novaPlugin, clusterApiPlugin] as const;

export const drivers = new DriverRegistry(PLUGINS);

type KeysOf<Plugins> = Plugins extends readonly [{ readonly config: { readonly keys: infer Keys } }, ...infer Rest]
  ? Keys & KeysOf<Rest>
  : unknown;

/** The schemas of the keys that the drivers add to a pool. */
export type DriverKeys = KeysOf<typeof PLUGINS>;

export const buildTemplate = (spec: BasePoolSpec, imageId: string, flavor: Flavor): Template =>
  drivers.ofConfig(spec).buildTemplate(spec, imageId, flavor);
