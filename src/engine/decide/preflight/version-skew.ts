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
