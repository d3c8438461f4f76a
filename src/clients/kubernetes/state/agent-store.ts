/**
 * The agent's replicas share a Lease, which elects the leader, and a ConfigMap, which keeps state from one leader to
 * the next.
 */
import { transientError } from "../../../lib/errors.ts";
import { MANAGED_BY_LABELS, type StateConfigMap, stateConfigMap } from "./config-maps.ts";
import type { KubeClient } from "../http/client.ts";
import { ignoring, isConflictOrNotFound } from "../http/errors.ts";
import { LeaseLock, LOCK_TIMING } from "./lease-lock.ts";
import type { RawConfigMap } from "../api-types.ts";

/** The name contains a dot, which no pool's name can, so it never collides with a journal. */
const AGENT_OBJECT_NAME = "node-rollout.agent";

const KEY = "ledger.json";

export const agentLease = (api: KubeClient, identity: string): LeaseLock =>
  new LeaseLock(api, identity, LOCK_TIMING, AGENT_OBJECT_NAME);

/**
 * Stores one text by compare-and-swap: a write fails unless the stored version is the one that was last read or
 * written.
 */
export class AgentStore {
  readonly #configMap: StateConfigMap;
  #seen: RawConfigMap | undefined;

  constructor(api: KubeClient) {
    this.#configMap = stateConfigMap(api, AGENT_OBJECT_NAME);
  }

  async read(): Promise<string | undefined> {
    this.#seen = await this.#configMap.read();
    return this.#seen?.data?.[KEY];
  }

  async write(text: string): Promise<void> {
    if (text === this.#seen?.data?.[KEY]) return;
    const resourceVersion = this.#seen?.metadata.resourceVersion;
    const body = {
      metadata: { name: AGENT_OBJECT_NAME, labels: MANAGED_BY_LABELS, resourceVersion },
      data: { [KEY]: text },
    };
    const writing = this.#seen ? this.#configMap.patch(body) : this.#configMap.create(body);
    const written = await writing.catch(ignoring(isConflictOrNotFound));
    if (written) this.#seen = written;
    // The conflict may be with this very write, sent again after its reply was lost.
    else if ((await this.read()) !== text) {
      throw transientError("ConcurrentChange", `${this.#configMap.description} was changed by another replica.`);
    }
  }
}
