/**
 * Finds the workloads that add or remove this cluster's nodes. It goes by the programs that they run, and not by their
 * names.
 */
import type { RawContainer, RawDaemonSet, RawDeployment } from "../api-types.ts";

export type RawController = RawDeployment | RawDaemonSet;

export interface Controller {
  readonly kind: "Deployment" | "DaemonSet";
  readonly raw: RawController;
}

/** Users set this annotation to "true" to have any workload parked, or to "false" to keep a detected one running. */
export const PARK_OVERRIDE_ANNOTATION = "node-rollout/park";

const AUTOSCALER = /^cluster-autoscaler(-(amd64|arm64|s390x))?$/;
const HEALER = /^(magnum-auto-healer|draino)(-(amd64|arm64))?$/;

export const describeController = ({ kind, raw: { metadata } }: Controller): string =>
  `${kind} ${metadata.namespace}/${metadata.name}`;

export const containersOf = ({ spec }: RawController): RawContainer[] => spec?.template.spec?.containers ?? [];

/** Splits each argument at white space, because an argument may be a whole shell script. */
const wordsOf = ({ command = [], args = [] }: RawContainer): string[] =>
  [...command, ...args].flatMap((argument) => argument.replace(/["']/g, "").split(/\s+/));

function runsProgram(container: RawContainer, program: RegExp): boolean {
  const repository = container.image?.replace(/@.*|:[^/]*$/g, "");
  return [repository, wordsOf(container)[0]].some((path) => program.test(path?.split("/").at(-1) ?? ""));
}

function flagOf(container: RawContainer, name: string): string | undefined {
  return new RegExp(`(?:^| )--?${name}[= ](\\S+)`).exec(wordsOf(container).join(" "))?.[1];
}

/** An autoscaler that is given a kubeconfig serves another cluster, as it does in a Cluster API management cluster. */
const isLocalAutoscaler = (container: RawContainer): boolean =>
  runsProgram(container, AUTOSCALER) && flagOf(container, "kubeconfig") === undefined;

const parkOverrideOf = ({ metadata }: RawController): string | undefined =>
  metadata.annotations?.[PARK_OVERRIDE_ANNOTATION];

export function isToBeParked(raw: RawController): boolean {
  const choice = parkOverrideOf(raw);
  if (choice === "true" || choice === "false") return choice === "true";
  return containersOf(raw).some((container) => isLocalAutoscaler(container) || runsProgram(container, HEALER));
}

/**
 * Returns the container that runs the autoscaler for Magnum. An image that is built for Magnum alone needs no provider
 * flag.
 */
export function magnumAutoscalerIn(raw: RawController): RawContainer | undefined {
  if (!isToBeParked(raw)) return undefined;
  return containersOf(raw).find(
    (container) => runsProgram(container, AUTOSCALER) && (flagOf(container, "cloud-provider") ?? "magnum") === "magnum",
  );
}
