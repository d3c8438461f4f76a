import type { FieldError } from "../lib/errors.ts";
import { isUuid } from "./schema/values.ts";
import { ACCESS_KEYS } from "./keys.ts";

/** The way to a cluster. What is left out comes from the environment. */
export interface ClusterAccess {
  /** The cluster's name or id. The pool's driver says what it may be. */
  readonly cluster: string;
  readonly cloud?: string | undefined;
  readonly region?: string | undefined;
  /** A path, or the text itself. */
  readonly kubeconfig?: string | undefined;
  readonly context?: string | undefined;
}

const EXPECTED = {
  cluster: "the name or uuid of a Magnum cluster",
  cloud: "the name of a cloud in clouds.yaml",
  region: "the name of an OpenStack region",
  kubeconfig: "the path or the text of a kubeconfig",
  context: "the name of a context in the kubeconfig",
} as const;

/** The settings that lead to a cluster. A fault never quotes the value, which may be a credential. */
export function parseAccess(settings: Readonly<Record<string, unknown>>): {
  access: ClusterAccess;
  faults: FieldError[];
} {
  const texts: Partial<Record<keyof ClusterAccess, string>> = {};
  const faults: FieldError[] = [];
  for (const key of ACCESS_KEYS) {
    const written = settings[key] ?? undefined;
    const value = typeof written === "number" ? String(written) : written;
    if (typeof value === "string" && value.trim() !== "") {
      // The indentation of a kubeconfig's first line has meaning.
      texts[key] = key === "kubeconfig" ? value : value.trim();
    } else if (value !== undefined || key === "cluster") {
      const found = value === undefined ? "is missing" : "is empty or not text";
      faults.push({ path: key, message: `${found}. Give ${EXPECTED[key]}.` });
    }
  }
  const { cluster = "" } = texts;
  return { access: { ...texts, cluster: isUuid(cluster) ? cluster.toLowerCase() : cluster }, faults };
}
