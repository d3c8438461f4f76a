/** Renders the config as the plugin's schema, from which Pulumi checks YAML programs and generates SDKs. */
import type { HeldSummary, RolloutSummary } from "../../components/node-pool/rollout-summary.ts";
import { POOL_TYPE } from "../../src/config/resource-types.ts";
import { SECRET_ACCESS_KEYS } from "../../src/config/schema/access.ts";
import { accessType, nameArgument, poolType } from "./config-types.ts";
import { type ConfigKey, objectTypesIn, type ValueType } from "./describe-schema.ts";

const STRING = { type: "string" };
const INTEGER = { type: "integer" };
const SCALARS = {
  string: STRING,
  number: { type: "number" },
  boolean: { type: "boolean" },
  duration: STRING,
  nodeCount: { oneOf: [INTEGER, STRING] },
};

const tokenOf = (name: string): string => `node-rollout:index:${name}`;
const refTo = (name: string): object => ({ $ref: `#/types/${tokenOf(name)}` });

function typeOf(type: ValueType): object {
  switch (type.kind) {
    case "scalar":
      return typeof type.scalar === "string" ? SCALARS[type.scalar] : STRING;
    case "unknown":
    case "nullable":
      // Pulumi has no other type that can hold a null.
      return { $ref: "pulumi.json#/Any" };
    case "list":
      return { type: "array", items: typeOf(type.of) };
    case "map":
      return { type: "object", additionalProperties: typeOf(type.of) };
    case "object":
      return refTo(type.name);
  }
}

/** An SDK's reader cannot follow a link that is relative to the manual. */
const plainText = (markdown: string): string => markdown.replace(/\[([^\]]+)\]\([^)]+\)/g, "$1");

/** A default is only described, because an SDK would send it and so hold the pool to that release's value. */
function descriptionOf({ description, type, replacesServers, defaultText, defaultValue }: ConfigKey): string {
  const options = type.kind === "scalar" && typeof type.scalar === "object" ? type.scalar.oneOf : undefined;
  const shownDefault = defaultText ?? (defaultValue === undefined ? undefined : `\`${JSON.stringify(defaultValue)}\``);
  const sentences = [
    description,
    options && `It is one of ${options.map((option) => `\`${option}\``).join(", ")}.`,
    replacesServers && "A change replaces every server.",
    shownDefault && `Default: ${shownDefault}.`,
  ];
  return plainText(sentences.filter(Boolean).join(" "));
}

const propertiesOf = (keys: readonly ConfigKey[]): Record<string, object> =>
  Object.fromEntries(keys.map((key) => [key.name, { ...typeOf(key.type), description: descriptionOf(key) }]));

const requiredOf = (keys: readonly ConfigKey[]): string[] =>
  keys.flatMap(({ name, required }) => (required ? name : []));

const organizationArgument: ConfigKey = {
  ...nameArgument,
  name: "organization",
  description:
    "This is the stack's organization in Pulumi Cloud. It keeps a stack of the same name in another organization from taking the pool over.",
  defaultText: "`organization`",
};

/** The compiler holds these to the keys of the component's outputs. */
const RESULT_TYPES = {
  [tokenOf("RolloutSummary")]: {
    type: "object",
    description: "This says how the last finished rollout went.",
    properties: {
      outcome: { ...STRING, description: "It is `completed` or `rolledBack`." },
      startedAt: { ...STRING, description: "The time is in ISO 8601." },
      seconds: SCALARS.number,
      fromGeneration: STRING,
      toGeneration: STRING,
      nodesAdded: INTEGER,
      nodesRemoved: INTEGER,
      podsMoved: INTEGER,
      runs: INTEGER,
      cause: { ...STRING, description: "This says why it was rolled back." },
    } satisfies Record<keyof RolloutSummary, object>,
    required: ["outcome", "startedAt", "seconds", "nodesAdded", "nodesRemoved", "podsMoved"],
  },
  [tokenOf("HeldSummary")]: {
    type: "object",
    description: "This says what the rollout was waiting for when the last update returned.",
    properties: {
      reason: { ...STRING, description: "This is the reason code, such as `AwaitingApproval`." },
      message: STRING,
      until: { ...STRING, description: "The wait ends by itself at this time, in ISO 8601." },
    } satisfies Record<keyof HeldSummary, object>,
    required: ["reason", "message"],
  },
};

const RESULTS = {
  generation: { ...STRING, description: "This node group holds the pool's nodes." },
  imageId: { ...STRING, description: "This is the Glance id of the image that they run." },
  nodes: { type: "array", items: STRING, description: "These are the names of the pool's Nodes." },
  lastRollout: { ...refTo("RolloutSummary"), description: "This is absent until a rollout has finished." },
  held: {
    ...refTo("HeldSummary"),
    description: "With `rollout.whenHeld: return`, this is set while the rollout waits for a later update.",
  },
};

/** The plugin adds its version as it serves the schema. */
export function pulumiSchema(): object {
  const keys = [nameArgument, organizationArgument, ...accessType.keys, ...poolType.keys];
  const inputProperties = propertiesOf(keys);
  for (const name of SECRET_ACCESS_KEYS) inputProperties[name] = { ...inputProperties[name], secret: true };
  const types = [...objectTypesIn(poolType).values()]
    .filter((type) => type !== poolType)
    .map(({ name, description, keys: own }): [string, object] => [
      tokenOf(name),
      { type: "object", description: plainText(description), properties: propertiesOf(own), required: requiredOf(own) },
    ]);
  return {
    name: "node-rollout",
    displayName: "Node Rollout",
    description:
      "Replace Kubernetes nodes on OpenStack: proven first, drained within their budgets, rolled back on failure.",
    language: {
      go: { importBasePath: "example.com/pulumi-node-rollout/sdk/go/noderollout", respectSchemaVersion: true },
      python: { inputTypes: "classes-and-dicts", pyproject: { enabled: true }, respectSchemaVersion: true },
    },
    resources: {
      [POOL_TYPE]: {
        description: "A pool of Kubernetes nodes on OpenStack, replaced blue/green when its image changes.",
        inputProperties,
        requiredInputs: requiredOf(keys),
        properties: { ...inputProperties, ...RESULTS },
        required: ["name", ...requiredOf(keys), "nodes"],
      },
    },
    types: { ...Object.fromEntries(types), ...RESULT_TYPES },
  };
}
