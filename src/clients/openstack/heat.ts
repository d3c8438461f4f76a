import { z } from "zod";
import { ifReadable } from "../../lib/errors.ts";
import { ServiceClient } from "./http/service-client.ts";
import type { Session } from "./http/session.ts";
import { AsyncCache } from "../../lib/async-cache.ts";
import { HEAT } from "./service-types.ts";

const stackList = z.object({ stacks: z.array(z.object({ id: z.string(), stack_name: z.string() })) });

/** Looks up stack names. Many clouds do not let tenants use Heat, so nothing here may fail a run. */
export class Heat {
  readonly #service: ServiceClient;
  readonly #names = new AsyncCache<string | undefined>();

  constructor(session: Session) {
    this.#service = new ServiceClient(session, HEAT);
  }

  /** Asks once for each stack, and returns undefined if Heat does not answer for any reason. */
  stackName(id: string): Promise<string | undefined> {
    return this.#names.get(id, async () => {
      // A stack's own URL answers with a redirect, which behind a proxy may name another host.
      const reply = await ifReadable(this.#service.get(`stacks?id=${encodeURIComponent(id)}`, stackList));
      return reply?.stacks.find((stack) => stack.id === id)?.stack_name;
    });
  }
}
