import PQueue from "p-queue";
import type { Cinder } from "../../clients/openstack/cinder.ts";
import type { Glance } from "../../clients/openstack/glance.ts";
import type { Neutron } from "../../clients/openstack/neutron.ts";
import type { Nova } from "../../clients/openstack/nova.ts";

const REQUESTS_AT_ONCE = 8;

export interface NovaClients {
  readonly nova: Nova;
  readonly cinder: Cinder;
  readonly glance: Glance;
  readonly neutron: Neutron;
  readonly signal: AbortSignal;
  /**
   * How long a server may take to appear after a request whose reply was lost, or to disappear after it has failed and
   * been deleted.
   */
  readonly serverTimeoutMs: number;
}

/**
 * After a failure this starts no more work, but it waits for the work under way, so that the next read shows all that
 * was done.
 */
export async function forEachConcurrently<T>(items: readonly T[], work: (item: T) => Promise<unknown>): Promise<void> {
  const errors: unknown[] = [];
  const tasks = items.map((item) => async () => {
    if (errors.length === 0) await work(item).catch((error: unknown) => errors.push(error));
  });
  await new PQueue({ concurrency: REQUESTS_AT_ONCE }).addAll(tasks);
  if (errors.length > 0) throw errors[0];
}
