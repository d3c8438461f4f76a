/** Describes the config as plain data. Each front end is generated from this. */
import { accessShape } from "../../src/config/schema/access.ts";
import { clusterApiDrainSchema } from "../../src/config/schema/cluster-api-drain.ts";
import { heatSchema } from "../../src/config/schema/heat.ts";
import { poolShape } from "../../src/config/schema/pool.ts";
import { drivers } from "../../src/drivers/index.ts";
import { type ConfigKey, describeKeys, describeObject, isRequired, type ObjectType } from "./describe-schema.ts";

const isRequiredByEveryDriver = (name: string): boolean =>
  drivers.all.every(({ config }) =>
    Object.entries(config.baseKeys ?? {}).some(([key, schema]) => key === name && isRequired(schema)),
  );

export const accessType: ObjectType = {
  kind: "object",
  name: "ClusterAccess",
  description: "These settings say how to reach a cluster.",
  keys: describeKeys(accessShape),
};

export const poolType: ObjectType = {
  kind: "object",
  name: "NodePool",
  description: "These settings describe a pool of nodes. A change replaces servers only where its key says so.",
  keys: describeKeys(poolShape).map((key) => ({ ...key, required: key.required || isRequiredByEveryDriver(key.name) })),
};

/** In stack config, a pool's name is its key in `pools`. */
export const nameArgument: ConfigKey = {
  name: "name",
  type: { kind: "scalar", scalar: "string" },
  description:
    "This is the pool's name in its cluster. With it, one program can have a pool of one name in many clusters.",
  required: false,
  defaultValue: undefined,
  defaultText: "the resource's name",
  replacesServers: false,
  example: undefined,
  isPlain: true,
};

export const heatType: ObjectType = describeObject(heatSchema, "heat");

export const clusterApiDrainType: ObjectType = describeObject(clusterApiDrainSchema, "clusterApi");
