/** Guesses whether a Nova server is a Kubernetes node, since an Instance's type does not say. */
import { gunzipSync } from "node:zlib";
import type { ResourceValidationArgs } from "@pulumi/policy";
import { checkEach, indexesOf, matchesAny, textAt, valueAt } from "./rule.ts";

const NODE_SOFTWARE = /(?<![a-z0-9])(kubeadm|kubelet|k3s|rke2|k0s|microk8s)(?![a-z0-9])/i;
const NODE_WORD = /(?<![a-z0-9])(kube|kubernetes|k8s|k3s|rke2|talos)(?![a-z0-9])/i;
const MAX_USER_DATA_BYTES = 16 * 2 ** 20;

/** User data is often given in base64, and may be gzipped too. */
function decoded(userData: string): string {
  if (!/^[A-Za-z0-9+/=\s]+$/.test(userData)) return userData;
  const bytes = Buffer.from(userData, "base64");
  try {
    return gunzipSync(bytes, { maxOutputLength: MAX_USER_DATA_BYTES }).toString();
  } catch {
    return `${userData}\n${bytes.toString()}`;
  }
}

/** Says why the Instance seems to be a node. Only the matching word is quoted, because user data holds secrets. */
export function whyInstanceIsNode(instance: ResourceValidationArgs): string | undefined {
  const { name, props } = instance;
  const { nodeInstances = [], otherInstances = [] } = instance.getConfig<Partial<Record<string, readonly string[]>>>();
  if (matchesAny(otherInstances, name)) return undefined;
  if (matchesAny(nodeInstances, name)) return "nodeInstances lists it";
  const findings: string[] = [];
  const search = (key: string, pattern: RegExp, text = ""): void => {
    const word = pattern.exec(text)?.[0];
    if (word) findings.push(`"${word}" is in its ${key}`);
  };
  const searchItems = (key: string, items: readonly (string | number)[]): void =>
    checkEach(items, (item) => search(key, NODE_WORD, textAt(props, key, item)));
  const metadataKeys = (): string[] => Object.keys(valueAt(props, "metadata") ?? {});
  const searches = [
    () => search("userData", NODE_SOFTWARE, decoded(textAt(props, "userData") ?? "")),
    () => search("imageName", NODE_WORD, textAt(props, "imageName")),
    () => searchItems("tags", indexesOf(valueAt(props, "tags"))),
    () => search("metadata", NODE_WORD, metadataKeys().join(" ")),
    () => searchItems("metadata", metadataKeys()),
  ];
  try {
    checkEach(searches, (run) => run());
  } catch (error) {
    if (findings.length === 0) throw error;
  }
  return findings[0];
}
