/** Describes the resource `noderollout_pool`, for the provider's Go code, for its front end and for a registry. */
import { createHash } from "node:crypto";
import { version } from "../../src/cli/version.ts";
import { SECRET_ACCESS_KEYS } from "../../src/config/schema/access.ts";
import { drivers } from "../../src/drivers/index.ts";
import { snakeCase } from "../../src/terraform/snake-case.ts";
import { accessType, poolType } from "./config-types.ts";
import { type ConfigKey, type ObjectType, objectTypeIn, objectTypesIn, type ValueType } from "./describe-schema.ts";

/** Raise this with each change to src/terraform/protocol.ts that an older provider would misread. */
const PROTOCOL = 1;

/** Terraform can hide a dynamic attribute only as a whole. */
const SENSITIVE_KEYS = new Set([
  ...SECRET_ACCESS_KEYS,
  ...drivers.secretPaths.map(([key]) => key),
  "magnumLabels",
  "hooks",
  "controlPlane",
  "promoteFrom",
]);

const textKey = (name: string, description: string, more: Partial<ConfigKey> = {}): ConfigKey => ({
  name,
  description,
  type: { kind: "scalar", scalar: "string" },
  required: false,
  defaultValue: undefined,
  defaultText: undefined,
  replacesServers: false,
  example: undefined,
  ...more,
});

const resourceType: ObjectType = {
  ...poolType,
  description: "A pool of Kubernetes nodes. A change is an update in place, which proves new nodes before pods move.",
  keys: [
    textKey("name", "This is the pool's name. A change needs `renamedFrom`.", { required: true }),
    textKey("owner", "A new resource takes over a pool of its name only if that has the same owner.", {
      defaultText: "the root module's folder and the workspace, as in `infra/default`",
    }),
    ...accessType.keys,
    ...poolType.keys,
  ],
};

const OUTPUTS = [
  ["id", "string", "The pool's journal names this resource by this id."],
  ["cluster_id", "string", "This is the id that `cluster` resolved to."],
  [
    "status",
    "string",
    "It is `settled`, `held`, `unfinished`, `drifted` or `imported`. All but the first plan an update.",
  ],
  ["generation", "string", "This is the node group of the last finished rollout."],
  ["image_id", "string", "This is the image of the last finished rollout."],
  ["nodes", "list(string)", "These are the names of the pool's nodes."],
  ["held", "map(string)", "While a rollout is held, this has its `reason`, its `message` and perhaps `until`."],
  [
    "last_rollout",
    "dynamic",
    "This tells how the last rollout went, with `outcome`, `seconds` and `pods_moved` among others.",
  ],
  ["spec", "string", "This is the config as JSON, for the `--spec` of the `node-rollout` command."],
] as const;

const TIMEOUTS = ["create", "update", "delete"].map((name) => ({
  name,
  type: "string",
  description: `The ${name} is interrupted after this long, such as \`2h\`. By default only the limits in \`rollout\` apply.`,
}));

const objectTypes = objectTypesIn(resourceType);
const keyNames = new Set([...objectTypes.values()].flatMap(({ keys }) => keys.map(({ name }) => name)));

/** A registry shows a page by itself, so links into the manual are dropped. */
const forTerraform = (text: string): string =>
  text
    .replace(/\[([^\]]*)\]\([^)]*\)/g, "$1")
    .replace(" It is stored as a secret.", "")
    .replace(/`[^`{]*`/g, (code) => code.replace(/\w+/g, (word) => (keyNames.has(word) ? snakeCase(word) : word)));

function describe({ description, defaultText, defaultValue, replacesServers }: ConfigKey): string {
  const needsEffect = replacesServers && !description.includes("A change replaces");
  const fallback = defaultText ?? (defaultValue === undefined ? undefined : `\`${JSON.stringify(defaultValue)}\``);
  const sentences = [
    description,
    needsEffect && "A change replaces every server.",
    fallback && `Default: ${fallback}.`,
  ];
  return forTerraform(sentences.filter(Boolean).join(" "));
}

function typeName(type: ValueType): string {
  if (type.kind === "scalar")
    return type.scalar === "number" ? "number" : type.scalar === "boolean" ? "bool" : "string";
  if (type.kind === "unknown") return "any";
  if (type.kind === "object") return type.name;
  return type.kind === "nullable" ? typeName(type.of) : `${type.kind}(${typeName(type.of)})`;
}

/**
 * Objects are dynamic, because Terraform silently drops a key that an object's type lacks. A misspelt `approval` would
 * plan cleanly, and the rollout would not wait.
 */
const attributeOf = (key: ConfigKey): object => ({
  name: snakeCase(key.name),
  type: objectTypeIn(key.type) ? "dynamic" : typeName(key.type),
  description: describe(key),
  required: key.required,
  sensitive: SENSITIVE_KEYS.has(key.name),
});

/** Lists the lists and maps on the way to an object, and then its name. It is empty for a value without objects. */
function shapeOf(type: ValueType): string[] {
  if (type.kind === "object") return [type.name];
  if (!("of" in type) || !objectTypeIn(type)) return [];
  return type.kind === "nullable" ? shapeOf(type.of) : [type.kind, ...shapeOf(type.of)];
}

function renderKeys({ keys }: ObjectType, isResource: boolean): string {
  const rows = keys.map((key) => {
    const type = typeName(key.type).replace(/[A-Z]\w+/, (name) => `[${name}](#${name.toLowerCase()})`);
    const marks = [type, key.required && "required", isResource && SENSITIVE_KEYS.has(key.name) && "sensitive"];
    return `- \`${snakeCase(key.name)}\` (${marks.filter(Boolean).join(", ")}) ${describe(key)}`;
  });
  return rows.join("\n");
}

const renderPage = (): string =>
  [
    `---\npage_title: noderollout_pool\n---`,
    "# noderollout_pool",
    resourceType.description,
    "## Arguments",
    renderKeys(resourceType, true),
    "## Read-only attributes",
    OUTPUTS.map(([name, type, description]) => `- \`${name}\` (${type}) ${description}`).join("\n"),
    "## The timeouts block",
    TIMEOUTS.map(({ name, description }) => `- \`${name}\` ${description}`).join("\n"),
    "## Import",
    "The id is `CLUSTER/POOL`. Where the environment does not lead to the cluster, add arguments as in `prod/workers?cloud=east&context=prod`. For a pool with `agent`, add `agent=magnum` or `agent=nova`.",
    "## Objects",
    ...[...objectTypes.values()]
      .filter((type) => type !== resourceType)
      .flatMap((type) => [`### ${type.name}`, forTerraform(type.description), renderKeys(type, false)]),
  ].join("\n\n");

export function terraformFiles(): [path: string, text: string][] {
  const shapes = Object.fromEntries(
    [...objectTypes].map(([name, { keys }]) => [
      name,
      Object.fromEntries(keys.map((key) => [key.name, shapeOf(key.type)])),
    ]),
  );
  const digest = createHash("sha256")
    .update(JSON.stringify([PROTOCOL, Object.keys(shapes.NodePool ?? {}), OUTPUTS.map(([name, type]) => [name, type])]))
    .digest("hex")
    .slice(0, 16);
  const outputs = OUTPUTS.map(([name, type, description]) => ({
    name,
    type,
    description,
    computed: true,
    sensitive: name === "spec",
  }));
  const schema = {
    release: { version, digest },
    description: resourceType.description,
    attributes: [...resourceType.keys.map(attributeOf), ...outputs],
    timeouts: TIMEOUTS,
  };
  const module = `// "npm run generate" writes this file.

    /** The provider works only with a package of the same release. */
    export const RELEASE = ${JSON.stringify(schema.release)};

    /** The keys of each type of object. A key that holds objects has the lists and maps around them, and their type. */
    export const OBJECT_TYPES: Readonly<Record<string, Readonly<Record<string, readonly string[]>>>> = ${JSON.stringify(shapes)};`;
  return [
    ["terraform/internal/provider/schema.json", JSON.stringify(schema, undefined, 2)],
    ["terraform/docs/resources/pool.md", renderPage()],
    ["src/terraform/schema.ts", module],
  ];
}
