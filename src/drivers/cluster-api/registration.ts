/**
 * The labels and taints with which a kubeadm node registers. A pool writes its own there, so that a Machine that an
 * autoscaler or a health check adds between runs has them too.
 */
import { z } from "zod";
import type { Fields, RawTemplate } from "../../clients/cluster-api/objects.ts";
import { labelValue } from "../../config/schema/values.ts";
import type { Labels, Taint } from "../../engine/model/cluster.ts";
import { hasSameKeyAndEffect, isSameTaint } from "../../engine/model/node-state.ts";
import { isStartupTaint } from "../../engine/model/well-known.ts";
import { asFields } from "./infrastructure.ts";

/** A template's copy records here what the pool has added, so that it can be taken out again. */
const ADDED_ANNOTATION = "node-rollout/added";
const FLAG = "node-labels";

export interface Registration {
  readonly nodeLabels: Labels;
  readonly taints: readonly Taint[];
}

const taintSchema = z.object({
  key: z.string(),
  value: z.string().exactOptional(),
  effect: z.enum(["NoSchedule", "PreferNoSchedule", "NoExecute"]),
});

/** The flags are a map in v1beta1, and a list in v1beta2. */
const nodeRegistrationSchema = z.looseObject({
  kubeletExtraArgs: z
    .union([z.array(z.object({ name: z.string(), value: z.string() })), z.record(z.string(), z.string())])
    .optional(),
  taints: z.array(taintSchema).default([]),
});

const addedSchema = z.object({ labels: z.array(z.string()).default([]), taints: z.array(taintSchema).default([]) });

export const isKubeadm = (template: RawTemplate | undefined): template is RawTemplate =>
  template?.kind === "KubeadmConfigTemplate";

/**
 * A kubelet refuses to start with any other label of Kubernetes' own domains:
 * https://github.com/kubernetes/kubernetes/blob/master/staging/src/k8s.io/kubelet/pkg/apis/well_known_labels.go
 */
const mayKubeletSet = (key: string): boolean =>
  !/(^|\.)(kubernetes|k8s)\.io\//.test(key) || /(^|\.)(kubelet|node)\.kubernetes\.io\//.test(key);

function read(template: RawTemplate): Registration & { flags: { name: string; value: string }[]; own: Fields } {
  const join = asFields(template.spec.template.spec?.joinConfiguration);
  const { kubeletExtraArgs = [], taints, ...own } = nodeRegistrationSchema.parse(join.nodeRegistration ?? {});
  const flags = Array.isArray(kubeletExtraArgs)
    ? kubeletExtraArgs
    : Object.entries(kubeletExtraArgs).map(([name, value]) => ({ name, value }));
  const added = addedSchema.parse(JSON.parse(template.metadata.annotations?.[ADDED_ANNOTATION] ?? "{}"));
  const labels = flags
    .flatMap(({ name, value }) => (name === FLAG ? value.split(",") : []))
    .map((pair) => pair.trim().split(/=(.*)/s))
    .flatMap(([key = "", value = ""]) => (key === "" || added.labels.includes(key) ? [] : [[key, value] as const]));
  return {
    own,
    flags: flags.filter(({ name }) => name !== FLAG),
    nodeLabels: Object.fromEntries(labels),
    taints: taints.filter((taint) => !added.taints.some((other) => isSameTaint(taint, other))),
  };
}

/** What every node of this template keeps. A value that cloud-init fills in differs from node to node. */
export function registrationOf(template: RawTemplate | undefined): Registration {
  if (!isKubeadm(template)) return { nodeLabels: {}, taints: [] };
  const { nodeLabels, taints } = read(template);
  const fixed = Object.entries(nodeLabels).filter(([, value]) => labelValue.safeParse(value).success);
  return { nodeLabels: Object.fromEntries(fixed), taints: taints.filter((taint) => !isStartupTaint(taint)) };
}

/** Returns the template's spec and annotations, with these in place of what was added before. */
export function withRegistration(template: RawTemplate, wanted: Registration): { spec: Fields; annotations: Labels } {
  const { spec = {} } = template.spec.template;
  if (!isKubeadm(template)) return { spec, annotations: {} };
  const { own, flags, nodeLabels, taints } = read(template);
  const labels = Object.entries(wanted.nodeLabels).filter(
    ([key, value]) => nodeLabels[key] !== value && mayKubeletSet(key),
  );
  const addedTaints = wanted.taints.filter((taint) => !taints.some((other) => isSameTaint(taint, other)));
  const pairs = Object.entries({ ...nodeLabels, ...Object.fromEntries(labels) }).map((pair) => pair.join("="));
  const allFlags = [...flags, { name: FLAG, value: pairs.join(",") }];
  const nodeRegistration = {
    ...own,
    kubeletExtraArgs: template.apiVersion.endsWith("/v1beta1")
      ? Object.fromEntries(allFlags.map(({ name, value }) => [name, value]))
      : allFlags,
    taints: [
      ...taints.filter((taint) => !addedTaints.some((other) => hasSameKeyAndEffect(taint, other))),
      ...addedTaints,
    ],
  };
  return {
    spec: { ...spec, joinConfiguration: { ...asFields(spec.joinConfiguration), nodeRegistration } },
    annotations: { [ADDED_ANNOTATION]: JSON.stringify({ labels: labels.map(([key]) => key), taints: addedTaints }) },
  };
}
