/** The servers of a pool that Magnum has no part in. */
import { z } from "zod";
import { section } from "./objects.ts";
import * as value from "./values.ts";

export const novaSchema = section({
  networks: z.array(value.reference("a network name or id")).min(1, "names no network. Give at least one."),
  securityGroups: z.array(value.reference("a security group name or id")).default([]),
  keyPair: value.name("the name of a key pair").optional(),
  serverGroup: value.reference("a server group name or id").optional(),
  zones: z.array(value.name("an availability zone")).default([]),
  userData: z.string("must be text.").optional(),
  /** Filled into `userData`, and no part of a generation's hash. */
  secrets: z.record(z.string(), z.string("must be text.")).default({}),
});

export type NovaSpec = z.output<typeof novaSchema>;
