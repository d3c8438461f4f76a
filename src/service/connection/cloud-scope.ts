/** To the credentials of another project or region everything looks deleted, so only the right ones prove that it is. */
import { ConfigError } from "../../lib/errors.ts";

/** What a login can see. Pulumi's state stores it. */
export interface CloudScope {
  readonly projectId: string;
  readonly region: string;
}

export interface Login extends CloudScope {
  /** Which credentials were used, in words. */
  readonly source: string;
}

export interface Absence {
  /** What the cloud does not show, such as "cluster prod". */
  readonly missing: string;
  /** Where it was last seen. Undefined if no record says. */
  readonly seenIn: CloudScope | undefined;
  /** Completes "If it was deleted, …". */
  readonly wayOut: string;
}

export const scopeOf = ({ projectId, region }: CloudScope): CloudScope => ({ projectId, region });

export const isSameScope = (a: CloudScope, b: CloudScope): boolean =>
  a.projectId === b.projectId && a.region === b.region;

const describeScope = ({ projectId, region }: CloudScope): string =>
  `project ${projectId}${region && ` in region ${region}`}`;

/** Throws a ConfigError unless this login would see what is missing, if it still existed. */
export function assertGone(login: Login, { missing, seenIn, wayOut }: Absence): void {
  if (seenIn && isSameScope(seenIn, login)) return;
  const doubt = seenIn ? `but it was last seen in ${describeScope(seenIn)}` : "and no record says that it ever had";
  const message =
    `${describeScope(login)} has no ${missing}, ${doubt}. Its servers may still run, so nothing was forgotten. ` +
    `Check the region and the credentials (${login.source}). If it was deleted, ${wayOut}.`;
  throw new ConfigError([{ path: "cloud", message }]);
}
