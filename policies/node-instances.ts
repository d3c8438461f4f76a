/** Tells Kubernetes nodes from other Nova servers. Nothing in an Instance's type does. */
import { gunzipSync } from "node:zlib";
import type { ResourceValidationArgs } from "@pulumi/policy";
import { independently, indexesOf, matchesAny, textAt, valueAt } from "./rule.ts";

const NODE_SOFTWARE = /(?<![a-z0-9])(kubeadm|kubelet|k3s|rke2|k0s|microk8s)(?![a-z0-9])/i;
const NODE_WORD = /(?<![a-z0-9])(kube|kubernetes|k8s|k3s|rke2|talos)(?![a-z0-9])/i;
const MAX_USER_DATA_BYTES = 16 * 2 ** 20;

/** cloud-init's tools hand it over in base64, and often gzipped. */
function decoded(userData: string): string {
  if (!/^[A-Za-z0-9+/=\s]+$/.test(userData)) return userData;
  const bytes = Buffer.from(userData, "base64");
  try {
    return gunzipSync(bytes, { maxOutputLength: MAX_USER_DATA_BYTES }).toString();
  } catch {
    return `${userData}\n${bytes.toString()}`;
  }
}

/** The evidence, in words. It quotes only the word that matched, as user data holds secrets. */
export function whyANode(instance: ResourceValidationArgs): string | undefined {
  const { name, props } = instance;
  const { nodeInstances = [], otherInstances = [] } = instance.getConfig<Partial<Record<string, readonly string[]>>>();
  if (matchesAny(otherInstances, name)) return undefined;
  if (matchesAny(nodeInstances, name)) return "nodeInstances lists it";
  const clues: string[] = [];
  const seek = (key: string, pattern: RegExp, text = ""): void => {
    const word = pattern.exec(text)?.[0];
    if (word) clues.push(`"${word}" is in its ${key}`);
  };
  const seekInItems = (key: string, items: readonly (string | number)[]): void =>
    independently(items, (item) => seek(key, NODE_WORD, textAt(props, key, item)));
  const metadataKeys = (): string[] => Object.keys(valueAt(props, "metadata") ?? {});
  const searches = [
    () => seek("userData", NODE_SOFTWARE, decoded(textAt(props, "userData") ?? "")),
    () => seek("imageName", NODE_WORD, textAt(props, "imageName")),
    () => seekInItems("tags", indexesOf(valueAt(props, "tags"))),
    () => seek("metadata", NODE_WORD, metadataKeys().join(" ")),
    () => seekInItems("metadata", metadataKeys()),
  ];
  try {
    independently(searches, (search) => search());
  } catch (error) {
    if (clues.length === 0) throw error;
  }
  return clues[0];
}
