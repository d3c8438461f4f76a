/** The servers of a pool that Magnum has no part in. */
import { z } from "zod";
import { section } from "../../config/schema/objects.ts";
import { fillSecrets, normalizeUserData, type UserDataSecrets, secretsNamedIn } from "./user-data.ts";
import * as value from "../../config/schema/values.ts";
import type { BasePoolSpec } from "../../config/schema/base-pool.ts";

/** Nova takes 65,535 bytes of base64. */
const MAX_USER_DATA_BYTES = 49_149;
const MAX_VOLUME_GIB = 65_536;
const MAX_METADATA_LENGTH = 255;

/** Its fault never quotes the value. */
const secretText = z.custom<string>(
  (text) => typeof text === "string" && text.trim() !== "",
  "must be text, and not empty. Put a number in quotes.",
);

const setOf = (item: z.ZodType<string, string>): z.ZodType<string[], string[]> =>
  z.array(item).transform((items) => [...new Set(items)]);

const metadataKey = z
  .string()
  .regex(/^[\w:. -]{1,255}$/, 'may have only letters, digits, spaces, "-", "_", ":" and ".", and at most 255.')
  .refine((key) => !/^node-rollout:/i.test(key), 'cannot start with "node-rollout:", which marks the pool\'s servers.');

const bootVolume = section({
  /** In GiB. */
  size: value.count(MAX_VOLUME_GIB).refine((size) => size > 0, "cannot be 0. Give the size in GiB."),
  type: value.reference("a volume type name or id").optional(),
});

const adopt = section({
  servers: setOf(value.reference("a server id").refine(value.isUuid, 'is not an id. See "openstack server list".'))
    .refine((ids) => ids.length > 0, "names no server. Give at least one id.")
    .optional(),
  nodeSelector: z
    .record(value.labelKey, value.labelValue)
    .refine((labels) => Object.keys(labels).length > 0, "matches every node. Give at least one label.")
    .optional(),
  /** Ports and boot volumes that outlive an adopted server. */
  deleteLeftovers: value.flag.default(false),
}).refine(
  ({ servers, nodeSelector }) => (servers === undefined) !== (nodeSelector === undefined),
  "needs exactly one of servers and nodeSelector.",
);

function userDataErrors(userData: string, secrets: UserDataSecrets): string[] {
  const named = secretsNamedIn(userData);
  const bytes = new TextEncoder().encode(fillSecrets(userData, secrets)).length;
  return [
    ...named
      .filter((name) => !Object.hasOwn(secrets, name))
      .map((name) => `uses the secret "${name}", which nova.secrets lacks. Add it there.`),
    ...Object.keys(secrets)
      .filter((name) => !named.includes(name))
      .map((name) => `never uses the secret "${name}". Write {{ secrets.${name} }} where it belongs, or remove it.`),
    ...(bytes > MAX_USER_DATA_BYTES
      ? [`has ${bytes} bytes with its secrets, and Nova takes ${MAX_USER_DATA_BYTES}. Move files into the image.`]
      : []),
  ];
}

const userDataShape = {
  userData: secretText.transform(normalizeUserData).optional(),
  /** Filled into `userData`, and no part of a generation's hash. */
  secrets: z
    .record(z.string().regex(/^[\w-]+$/, 'may have only letters, digits, "-" and "_".'), secretText)
    .default({}),
};

function checkUserData(
  { userData = "", secrets }: z.output<z.ZodObject<typeof userDataShape>>,
  context: z.RefinementCtx,
): void {
  // All at this one path, so that a preview drops them while the user data is unknown.
  for (const message of userDataErrors(userData, secrets)) {
    context.addIssue({ code: "custom", path: ["userData"], message });
  }
}

/** The keys of `nova` that hold secrets, and that an agent therefore takes from its own spec. */
export const novaUserDataSchema = section(userDataShape).superRefine(checkUserData);

export const novaSchema = section({
  networks: setOf(value.reference("a network name or id")).refine(
    (networks) => networks.length > 0,
    "names no network. Give at least one.",
  ),
  securityGroups: setOf(value.reference("a security group name or id")).default([]),
  keyPair: value.name("the name of a key pair").optional(),
  serverGroup: value.reference("a server group name or id").optional(),
  zones: setOf(value.name("an availability zone")).default([]),
  ...userDataShape,
  bootVolume: bootVolume.optional(),
  metadata: z
    .record(
      metadataKey,
      value.text.refine((text) => text.length <= MAX_METADATA_LENGTH, "is longer than Nova's 255 characters."),
    )
    .default({}),
  configDrive: value.flag.default(false),
  adopt: adopt.optional(),
  /** The cluster's other nodes need not be servers of this project. */
  hybrid: value.flag.default(false),
}).superRefine(checkUserData);

export type NovaSpec = z.output<typeof novaSchema>;

export interface NovaKeys {
  readonly nova?: NovaSpec | undefined;
}

export type NovaPoolSpec = BasePoolSpec & NovaKeys;
