function minorOf(version: string): number {
  const [, major, minor] = /^v?(\d+)\.(\d+)/.exec(version.trim()) ?? [];
  return Number(major) * 1000 + Number(minor);
}

/**
 * Kubernetes supports no kubelet of a later minor version than its API server. Returns false if either version is
 * unreadable.
 */
export const isNewerMinorVersion = (kubelet: string, apiServer: string): boolean =>
  minorOf(kubelet) > minorOf(apiServer);

/** Returns by how many minor versions `to` is ahead of `from`, or NaN if either is unreadable. */
export const minorVersionsBetween = (from: string, to: string): number => minorOf(to) - minorOf(from);

/** A kubelet may be three minor versions behind its API server, or two if it is older than 1.25. */
export const allowedLagOf = (kubelet: string): number => (minorOf(kubelet) < minorOf("1.25") ? 2 : 3);

export const isTooFarBehind = (kubelet: string, apiServer: string): boolean =>
  minorVersionsBetween(kubelet, apiServer) > allowedLagOf(kubelet);

/** Orders versions by their numbers. Those that are unreadable, or lack a patch number, count as equal. */
export function compareVersions(a: string, b: string): number {
  const patchOf = (version: string): number => Number(/^v?\d+\.\d+\.(\d+)/.exec(version.trim())?.[1]);
  return minorVersionsBetween(b, a) || patchOf(a) - patchOf(b) || 0;
}
