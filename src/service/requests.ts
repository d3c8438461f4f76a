/** These are the requests and replies of the service's calls for pools. */
import type { Env } from "../lib/env.ts";
import type { FieldError } from "../lib/errors.ts";
import type { ProgressObserver, Outcome, ApplyGoal } from "../engine/goal.ts";
import type { Journal, PoolOwner } from "../engine/journal.ts";
import type { Member } from "../engine/model/cloud.ts";
import type { Node } from "../engine/model/cluster.ts";
import type { ImageIdentity } from "../engine/model/image-history.ts";
import type { PoolSpec } from "../config/schema/pool.ts";
import type { CloudScope } from "./connection/cloud-scope.ts";
import type { Login } from "../drivers/plugin.ts";
import type { ClusterAccess } from "../config/cluster-access.ts";

export type { ClusterAccess };

export interface ProcessEnvironment {
  readonly env: Env;
  readonly cwd: string;
}

export interface PoolRequest extends ProcessEnvironment {
  readonly access: ClusterAccess;
  readonly spec: PoolSpec;
  /** The pool as the user wrote it, which is what is sent to an agent. */
  readonly settings?: Readonly<Record<string, unknown>> | undefined;
  /** The uuid that `access.cluster` once resolved to. It wins, so that a new cluster of that name is left alone. */
  readonly clusterId?: string | undefined;
  /** The id that this same `spec.image` once resolved to. It counts where the journal has no record of its own. */
  readonly imageId?: string | undefined;
}

/** The known part of another pool's config, unchecked and as the user wrote it. */
export interface PartialPoolConfig {
  readonly name: string;
  /** These include its driver's keys, without their secrets. */
  readonly [key: string]: unknown;
}

export interface ApplyRequest extends PoolRequest {
  readonly owner: PoolOwner;
  /** These pools wait for this one. */
  readonly dependents?: readonly PartialPoolConfig[] | undefined;
  readonly replace?: ApplyGoal["replace"];
  readonly promotion?: ApplyGoal["promotion"];
  /** An earlier cluster of this command has failed, so a promotion may never come, and is not waited for. */
  readonly followsFailure?: boolean | undefined;
  /** The spec that was last applied. A driver may need it to boot the old generation in a rollback. */
  readonly previous?: PoolSpec | undefined;
}

export interface DeleteRequest extends PoolRequest {
  readonly owner: PoolOwner;
  /** The groups that the pool was last known to own, for a forced delete that cannot read the journal. */
  readonly groups?: readonly string[] | undefined;
  /** Where the pool was last seen. Only there does a missing cluster prove that the pool is gone. */
  readonly seenIn?: CloudScope | undefined;
}

export interface PoolMember {
  readonly group: string;
  readonly member: Member;
  readonly node: Node | undefined;
}

export interface PoolInspection {
  readonly clusterId: string;
  /** `spec.image` resolves to this id. It is absent if there are field errors. */
  readonly imageId: string | undefined;
  /** The same image, with what tells it in another cloud. */
  readonly image?: ImageIdentity | undefined;
  /** These are the errors in the image, the flavor and the driver's own keys. */
  readonly fieldErrors: readonly FieldError[];
  readonly journal: Journal | undefined;
  /** The journal shows the pool at rest, in the template that the request asks for. */
  readonly upToDate: boolean;
  /** How the pool differs from what its journal says, a sentence each. */
  readonly drift: readonly string[];
  /** Says that the servers no longer run the config's image, and what to do. No run repairs this. */
  readonly imageDrift?: string | undefined;
  /** Names the nodes that are down and that a run would leave so, and says what to do. */
  readonly nodesDown?: string | undefined;
  readonly nodes: readonly string[];
  /** The servers of all the pool's groups, in the order of their names. */
  readonly members: readonly PoolMember[];
  /** What the pool's agent is doing, or has to report, a sentence each. */
  readonly agentWarnings?: readonly string[];
}

/**
 * A field error in a request to apply or delete is a "refused" outcome. Any other failure is a RolloutError.
 *
 * Aborting a call's signal cancels that pool alone. The call rejects with the reason Interrupted once the pool has been
 * cleaned up, and the journal stays for the next run. For a pool that an agent runs, it only ends the wait.
 */
export interface PoolApi {
  /** Reads a pool, or resolves to undefined if cluster `clusterId` is gone. A wrong `access` throws a ConfigError. */
  readonly inspectPool: (request: PoolRequest) => Promise<PoolInspection | undefined>;
  readonly applyPool: (request: ApplyRequest, observer: ProgressObserver, signal?: AbortSignal) => Promise<Outcome>;
  readonly deletePool: (request: DeleteRequest, observer: ProgressObserver, signal?: AbortSignal) => Promise<Outcome>;
  /** Stops all work where it stands, and resolves once the locks are released. */
  readonly shutdown: () => Promise<void>;
}

export interface LoginRequest extends ProcessEnvironment {
  readonly access: ClusterAccess;
  /** The pool whose driver logs in. Without one, the default driver does. */
  readonly spec?: PoolSpec | undefined;
}

export interface LoginApi {
  /** Says what the credentials can see. Throws a ConfigError if they are missing or wrong. */
  readonly logIn: (request: LoginRequest) => Promise<Login>;
}
