import { z } from "zod";
import { section } from "./objects.ts";
import * as value from "./values.ts";

// Its messages never quote the value, which may be a key.
const pem = z
  .custom<string>(
    (text) => typeof text === "string" && text.trim() !== "",
    "must be the path or the text of a PEM file.",
  )
  .transform((text) => text.trim())
  .meta({ scalarType: "string" });

function originOf(text: unknown): string | undefined {
  const url = typeof text === "string" ? URL.parse(text.trim()) : null;
  return url && /^https?:$/.test(url.protocol) && url.href === `${url.origin}/` ? url.origin : undefined;
}

const endpoint = z
  .custom<string>()
  .transform((text, context) => {
    const origin = originOf(text);
    if (origin !== undefined) return origin;
    const message = "must be a URL with a scheme, a host, a port and nothing else, such as https://10.0.0.5:2379.";
    context.addIssue({ code: "custom", message });
    return z.NEVER;
  })
  .meta({ scalarType: "string" });

export const CA_IS_MISSING = "is missing. Give the certificate of etcd's own CA, as a path or as text.";

export const isPlainHttp = (url: string): boolean => url.startsWith("http://");

const etcd = section({
  endpoints: z.array(endpoint).default([]).meta({
    description:
      "These client URLs are used instead of the nodes' addresses, and should outlive the nodes. `http://` turns TLS off.",
  }),
  port: value
    .count(65_535)
    .refine((port) => port > 0, "cannot be 0. Give etcd's client port, which is usually 2379.")
    .default(2379)
    .meta({ description: "etcd serves clients on this port at each node's first internal address." }),
  ca: pem.optional().meta({ description: "Give the only CA that is trusted, as a path or PEM text." }),
  cert: pem.optional().meta({ description: "Give a client certificate, as a path or PEM text." }),
  key: pem.optional().meta({ description: "Give the certificate's key, as a path or PEM text." }),
})
  .superRefine(({ endpoints, ca, cert, key }, context) => {
    const plain = endpoints.some(isPlainHttp);
    // An empty section is right for a pool that the agent runs. Any other pool fails when it first reads etcd.
    const needsCa = !plain && (endpoints.length > 0 || cert !== undefined);
    const rules = [
      [plain && !endpoints.every(isPlainHttp), "endpoints", "mix http and https. Use one of them."],
      [plain && (ca ?? cert ?? key) !== undefined, "endpoints", "use http, so ca, cert and key would go unused."],
      [needsCa && ca === undefined, "ca", CA_IS_MISSING],
      [cert !== undefined && key === undefined, "key", "is missing. Give the key of cert."],
      [key !== undefined && cert === undefined, "cert", "is missing. Give the certificate of key."],
    ] as const;
    for (const [isBroken, path, message] of rules) {
      if (isBroken) context.addIssue({ code: "custom", path: [path], message });
    }
  })
  .meta({ objectType: { name: "Etcd", description: "These settings say how to reach etcd." } });

export const controlPlaneSchema = section({
  etcd: etcd.optional().meta({ description: "Give the way to the nodes' etcd members, or else `externalEtcd`." }),
  externalEtcd: value.flag
    .default(false)
    .meta({ description: "With `true`, the nodes hold no etcd member, and etcd is not checked." }),
})
  .refine(
    (plane) => (plane.etcd === undefined) === plane.externalEtcd,
    "needs exactly one of etcd (how to reach the members on these nodes) and externalEtcd: true.",
  )
  .meta({
    objectType: {
      name: "ControlPlane",
      description: "A control plane rolls one node at a time and guards etcd's quorum. Give exactly one of these keys.",
    },
  });

export type ControlPlaneSpec = z.output<typeof controlPlaneSchema>;
export type EtcdSpec = z.output<typeof etcd>;
