/** Defines the `nova` key, which describes the servers of a pool that does not use Magnum. */
import { z } from "zod";
import { section } from "../../config/schema/objects.ts";
import { fillSecrets, normalizeUserData, type UserDataSecrets, secretsNamedIn } from "./user-data.ts";
import { isForCloudInit, MAX_OWN_BYTES } from "./kubeadm/multipart.ts";
import { joinShape } from "./kubeadm/schema.ts";
import * as value from "../../config/schema/values.ts";
import type { BasePoolSpec } from "../../config/schema/base-pool.ts";

/** Nova takes 65,535 bytes of base64, which holds 3 bytes in every 4: floor(65,535 / 4) * 3 = 49,149. */
const MAX_USER_DATA_BYTES = 49_149;
const MAX_VOLUME_GIB = 65_536;
const MAX_METADATA_LENGTH = 255;

/** The error never quotes the value, which is a secret. */
const secretText = z
  .custom<string>(
    (text) => typeof text === "string" && text.trim() !== "",
    "must be text, and not empty. Put a number in quotes.",
  )
  .meta({ scalarType: "string" });

const setOf = (item: z.ZodType<string, string>): z.ZodType<string[], string[]> =>
  z.array(item).transform((items) => [...new Set(items)]);

function isAddressOrRange(text: string): boolean {
  return z.union([z.ipv4(), z.ipv6(), z.cidrv4(), z.cidrv6()]).safeParse(text).success;
}

export const metadataKey = z
  .string()
  .regex(/^[\w:. -]{1,255}$/, 'may have only letters, digits, spaces, "-", "_", ":" and ".", and at most 255.')
  .refine((key) => !/^node-rollout:/i.test(key), 'cannot start with "node-rollout:", which marks the pool\'s servers.');

const bootVolume = section({
  size: value
    .count(MAX_VOLUME_GIB)
    .refine((size) => size > 0, "cannot be 0. Give the size in GiB.")
    .meta({ description: "Give the size in GiB.", replacesServers: true }),
  type: value
    .reference("a volume type name or id")
    .optional()
    .meta({ description: "A volume type needs microversion 2.67.", replacesServers: true }),
}).meta({ objectType: { name: "NovaBootVolume", description: "This is the volume that a server boots from." } });

const addressPair = section({
  ipAddress: value
    .name("an IP address or a CIDR range")
    .refine(isAddressOrRange, "is not an IP address or a CIDR range, such as 10.244.0.0/16.")
    .meta({ description: "Give an IP address or a CIDR range.", replacesServers: true }),
  macAddress: value
    .name("a MAC address")
    .refine((mac) => /^([0-9a-f]{2}:){5}[0-9a-f]{2}$/i.test(mac), "is not a MAC address, such as 00:00:5e:00:01:0a.")
    .optional()
    .meta({
      description: "Give the MAC address that goes with it.",
      replacesServers: true,
      defaultText: "the port's own",
    }),
}).meta({ objectType: { name: "NovaAddressPair", description: "A port may use this address besides its own." } });

const port = section({
  allowedAddressPairs: z.array(addressPair).optional().meta({
    description: "The port may also use these addresses, as a routed pod network or a virtual IP needs.",
    replacesServers: true,
  }),
  portSecurity: value.flag.optional().meta({
    description: "With `false`, the port has no security groups and may use any address.",
    replacesServers: true,
    defaultText: "the network's",
  }),
  securityGroups: setOf(value.reference("a security group name or id")).optional().meta({
    description: "These security groups take the place of the pool's on this port.",
    replacesServers: true,
  }),
  vnicType: value.name("a vNIC type").optional().meta({
    description: "Give Neutron's `binding:vnic_type`, such as `direct` for SR-IOV.",
    replacesServers: true,
  }),
}).meta({
  objectType: { name: "NovaPort", description: "These settings describe each server's port on one network." },
});

const adopt = section({
  servers: setOf(value.reference("a server id").refine(value.isUuid, 'is not an id. See "openstack server list".'))
    .refine((ids) => ids.length > 0, "names no server. Give at least one id.")
    .optional()
    .meta({ description: "Give the servers' ids, or else `nodeSelector`." }),
  nodeSelector: z
    .record(value.labelKey, value.labelValue)
    .refine((labels) => Object.keys(labels).length > 0, "matches every node. Give at least one label.")
    .optional()
    .meta({ description: "These labels select the servers' Nodes." }),
  deleteLeftovers: value.flag
    .default(false)
    .meta({ description: "This deletes ports and boot volumes that outlive an adopted server." }),
})
  .refine(
    ({ servers, nodeSelector }) => (servers === undefined) !== (nodeSelector === undefined),
    "needs exactly one of servers and nodeSelector.",
  )
  .meta({
    objectType: {
      name: "NovaAdopt",
      description: "These are the servers that a new pool takes over. The first update moves nothing.",
    },
  });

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
  userData: secretText.transform(normalizeUserData).optional().meta({
    description:
      "This makes a new server join the cluster, or runs before `join`. It is stored as a secret, and may have 49,149 bytes with its secrets filled in, or 32,768 beside `join`.",
    replacesServers: true,
    example: '"#!/bin/sh\\nkubeadm join 10.0.0.5:6443 --token {{ secrets.token }} …"',
  }),
  secrets: z
    .record(z.string().regex(/^[\w-]+$/, 'may have only letters, digits, "-" and "_".'), secretText)
    .default({})
    .meta({
      description: "These values fill each `{{ secrets.NAME }}` in `userData`. A new value reaches only later servers.",
    }),
};

function checkUserData(
  { userData = "", secrets }: z.output<z.ZodObject<typeof userDataShape>>,
  context: z.RefinementCtx,
): void {
  // All of these errors have the same path, so that a preview drops them while the user data is unknown.
  for (const message of userDataErrors(userData, secrets)) {
    context.addIssue({ code: "custom", path: ["userData"], message });
  }
}

function checkJoin(
  { join, kubeadm, userData, secrets }: z.output<z.ZodObject<typeof userDataShape & typeof joinShape>>,
  context: z.RefinementCtx,
): void {
  const refuse = (key: string, message: string): void => context.addIssue({ code: "custom", path: [key], message });
  if (kubeadm && !join)
    refuse("join", "is missing, so nova.kubeadm has no effect. Set it to kubeadm, or remove that key.");
  if (!join || userData === undefined) return;
  const text = fillSecrets(userData, secrets);
  const bytes = new TextEncoder().encode(text).length;
  if (!isForCloudInit(text)) {
    refuse("userData", 'must be for cloud-init to go with nova.join. Start it with "#!/bin/sh" or "#cloud-config".');
  }
  if (bytes > MAX_OWN_BYTES) {
    refuse(
      "userData",
      `has ${bytes} bytes with its secrets, and nova.join leaves ${MAX_OWN_BYTES}. Move files into the image.`,
    );
  }
}

/** An agent's own spec has the keys that hold secrets, and `join`, which gives it the right to create tokens. */
export const novaAgentSchema = section({ ...userDataShape, join: joinShape.join }).superRefine(checkUserData);

export const novaSchema = section({
  networks: setOf(value.reference("a network name or id"))
    .refine((networks) => networks.length > 0, "names no network. Give at least one.")
    .meta({
      description: "Give names or ids. A server gets one port on each, in this order.",
      replacesServers: true,
    }),
  securityGroups: setOf(value.reference("a security group name or id")).default([]).meta({
    description: "Give the security groups' names or ids. They apply to each port that has port security.",
    replacesServers: true,
    defaultText: "the project's `default`",
  }),
  ports: z.record(z.string(), port).default({}).meta({
    description:
      "Each key is an item of `networks`, and its value describes the [port](../guides/nova.md#ports) there.",
    replacesServers: true,
    example: '{ private: { allowedAddressPairs: [{ ipAddress: "10.244.0.0/16" }] } }',
  }),
  keyPair: value
    .name("the name of a key pair")
    .optional()
    .meta({ description: "Give a key pair of the user who logs in.", replacesServers: true }),
  serverGroup: value.reference("a server group name or id").optional().meta({
    description: "Give a server group's name or id. Its quota of members limits the surge.",
    replacesServers: true,
  }),
  zones: setOf(value.name("an availability zone"))
    .default([])
    .meta({ description: "The servers are spread evenly over these availability zones.", replacesServers: true }),
  ...joinShape,
  ...userDataShape,
  bootVolume: bootVolume
    .optional()
    .meta({ description: "Each server boots from a new volume, which is deleted with it.", replacesServers: true }),
  metadata: z
    .record(
      metadataKey,
      value.text.refine((text) => text.length <= MAX_METADATA_LENGTH, "is longer than Nova's 255 characters."),
    )
    .default({})
    .meta({
      description: "Each server gets this Nova metadata. Keys that start with `node-rollout:` are reserved.",
      replacesServers: true,
    }),
  configDrive: value.flag
    .default(false)
    .meta({ description: "This hands the user data over on a config drive.", replacesServers: true }),
  adopt: adopt
    .optional()
    .meta({ description: "A new pool [takes over](../guides/nova.md#adopting-servers) these servers." }),
  hybrid: value.flag.default(false).meta({
    description: "This allows a new pool although none of the cluster's nodes is a server of this project.",
  }),
})
  .superRefine(checkUserData)
  .superRefine(checkJoin)
  .superRefine(({ networks, ports }, context) => {
    for (const network of Object.keys(ports).filter((key) => !networks.includes(key))) {
      const message = `is not an item of nova.networks. Write it as it is written there: ${networks.join(", ")}.`;
      context.addIssue({ code: "custom", path: ["ports", network], message });
    }
  })
  .meta({
    objectType: {
      name: "Nova",
      description: "These settings describe plain Nova servers. A change in the order of a list replaces no server.",
    },
  });

export type NovaSpec = z.output<typeof novaSchema>;

export type PortSpec = z.output<typeof port>;
export type AddressPair = z.output<typeof addressPair>;

export interface NovaKeys {
  readonly nova?: NovaSpec | undefined;
}

export type NovaPoolSpec = BasePoolSpec & NovaKeys;
