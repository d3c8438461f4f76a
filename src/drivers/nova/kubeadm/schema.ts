/** Defines the keys of `nova` with which a pool's servers join by themselves. */
import { z } from "zod";
import { section } from "../../../config/schema/objects.ts";
import * as value from "../../../config/schema/values.ts";

const kubeletFlag = z
  .string()
  .regex(/^[a-z][a-z0-9-]*$/, "is not the name of a flag. Write it without the leading dashes, as in max-pods.")
  .refine((flag) => flag !== "hostname-override", "cannot be hostname-override, as a Node has its server's name.");

/** kubeadm writes the values into an environment file with no escaping, and systemd splits them at white space. */
const kubeletValue = value.text.refine(
  (text) => /^[!-~]*$/.test(text) && !/["'`$\\]/.test(text),
  'may have only ASCII, and no spaces, quotes, "$" or backslashes, which kubeadm cannot pass on.',
);

const kubeadm = section({
  kubeletExtraArgs: z.record(kubeletFlag, kubeletValue).default({}).meta({
    description:
      "The kubelet gets these flags, on top of the cluster's `kubelet-config`. Leave out the leading dashes.",
    replacesServers: true,
    example: '{ "max-pods": 200 }',
  }),
  ignorePreflightErrors: z.array(value.name("the name of a check, such as Swap")).default([]).meta({
    description: "`kubeadm join` only warns when one of these checks fails. `all` stands for every check.",
    replacesServers: true,
  }),
}).meta({ objectType: { name: "NovaKubeadm", description: "These settings go into each server's `kubeadm join`." } });

export const joinShape = {
  join: value.choice("kubeadm").optional().meta({
    description: "Each server [joins by itself](../guides/nova.md#joining), with a short-lived token of its own.",
    replacesServers: true,
  }),
  kubeadm: kubeadm.optional().meta({ description: "These settings adjust `join: kubeadm`.", replacesServers: true }),
};

export type KubeadmSpec = z.output<typeof kubeadm>;
