import { z } from "zod";
import { section } from "./objects.ts";
import * as value from "./values.ts";

const pem = value.name("the path or the text of a PEM file");

const etcd = section({
  /** Client URLs. By default, each node's address at `port`. */
  endpoints: z.array(value.name("a URL")).default([]),
  port: value.count(65_535).default(2379),
  ca: pem.optional(),
  cert: pem.optional(),
  key: pem.optional(),
});

export const controlPlaneSchema = section({
  etcd: etcd.optional(),
  /** The nodes hold no etcd member. */
  externalEtcd: value.flag.default(false),
}).refine(
  (plane) => (plane.etcd === undefined) === plane.externalEtcd,
  "needs exactly one of etcd (how to reach the members on these nodes) and externalEtcd: true.",
);

export type EtcdSpec = z.output<typeof etcd>;
