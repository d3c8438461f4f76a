/** To the credentials of another project or region everything looks deleted, so only the right ones prove that it is. */
import { ConfigError } from "../../lib/errors.ts";
import type { Login } from "../../drivers/plugin.ts";

/** What a login can see. Front ends store it. */
export interface CloudScope {
  readonly projectId: string;
  readonly region: string;
}

export interface MissingResource {
  /** What the cloud does not show, such as "cluster prod". */
  readonly missing: string;
  /** It was last seen in this scope, if a record says so. */
  readonly seenIn: CloudScope | undefined;
  /** Completes "If it was deleted, …". */
  readonly remedy: string;
}

export const scopeOf = ({ projectId, region }: CloudScope): CloudScope => ({ projectId, region });

const isSameScope = (a: CloudScope, b: CloudScope): boolean => a.projectId === b.projectId && a.region === b.region;

const describeScope = ({ projectId, region }: CloudScope): string =>
  `project ${projectId}${region && ` in region ${region}`}`;

/** Throws a ConfigError unless this login would see what is missing, if it still existed. */
export function assertDeleted(login: Login, { missing, seenIn, remedy }: MissingResource): void {
  if (seenIn && isSameScope(seenIn, login)) return;
  const reason = seenIn ? `but it was last seen in ${describeScope(seenIn)}` : "and no record says that it ever had";
  const message =
    `${describeScope(login)} has no ${missing}, ${reason}. Its servers may still run, so nothing was forgotten. ` +
    `Check the region and the credentials (${login.source}). If it was deleted, ${remedy}.`;
  throw new ConfigError([{ path: "cloud", message, reason: "ClusterMismatch" }]);
}
