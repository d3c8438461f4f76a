/** The limits on input from users and servers. docs/reference/limits.md lists each of them. */

const MIB = 2 ** 20;

export const MAX_CLUSTERS = 100;
export const MAX_POOLS = 1000;
export const MAX_POOL_SIZE = 10_000;

export const MAX_FILE_BYTES = 8 * MIB;
export const MAX_NESTING = 64;
/** These limits apply to one YAML document with every alias written out. */
export const MAX_EXPANDED = { values: 1_000_000, bytes: 32 * MIB } as const;

/** This limit applies to a reply from OpenStack or Kubernetes, after decompression. */
export const MAX_REPLY_BYTES = 128 * MIB;
/** This limit applies to a reply from etcd or from a hook's service, and to one event of a watch. */
export const MAX_MESSAGE_BYTES = 16 * MIB;
export const MAX_PAGES = 10_000;

export const MAX_PLUGIN_OUTPUT_BYTES = MIB;
/** A hook may print any amount, and this much of its end is kept. */
export const KEPT_HOOK_OUTPUT_BYTES = 64 * 1024;

export const formatMiB = (bytes: number): string => `${bytes / MIB} MiB`;
