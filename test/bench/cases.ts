import { CROWDED, LARGE, type Mix, scaled, STANDARD } from "./mixes.ts";
import { measureModel, measureRandom } from "./model.ts";
import type { Measurement } from "./results.ts";
import { kubectl } from "./sandbox/kubectl.ts";
import { product } from "./sandbox/product.ts";
import { runTrial, type Trial } from "./sandbox/trial.ts";

export interface Case {
  readonly name: string;
  readonly title: string;
  /** A baseline that breaks a promise does not fail the benchmark. The report only records it. */
  readonly isBaseline?: boolean;
  /** The case uses little CPU, so it runs at the same time as the other such cases. */
  readonly mostlyWaits?: boolean;
  readonly mix?: Mix;
  readonly nodeFlags?: readonly string[];
  readonly measure: (timeScale: number) => Promise<Measurement>;
}

function onSandbox(name: string, title: string, trial: Trial): Case {
  const { mix, contender, surge } = trial;
  const isBaseline = contender === kubectl;
  const measure = (timeScale: number): Promise<Measurement> => runTrial({ ...trial, mix: scaled(mix, timeScale) });
  return { name, title, mix, isBaseline, mostlyWaits: isBaseline && surge < mix.nodes, measure };
}

/** Without a heap limit, V8 on a large machine lets garbage grow to several times the memory in use. */
const MODEL_FLAGS = ["--expose-gc", "--max-old-space-size=1200"];

const ours = (mix: Mix, surge: number): Trial => ({ mix, surge, contender: product });
const theirs = (mix: Mix, surge: number): Trial => ({ mix, surge, contender: kubectl });

export const CASES: readonly Case[] = [
  onSandbox("surge-100", "pulumi up, maxSurge 100%", ours(STANDARD, 12)),
  onSandbox("three-pools", "pulumi up, three pools of 4", { ...ours(STANDARD, 4), pools: 3 }),
  onSandbox("kubectl-all", "kubectl, all at once", theirs(STANDARD, 12)),
  onSandbox("surge-25", "pulumi up, maxSurge 25%", ours(STANDARD, 3)),
  onSandbox("kubectl-waves", "kubectl, waves of 3", theirs(STANDARD, 3)),
  onSandbox("kubectl-single", "kubectl, node by node", theirs(STANDARD, 1)),
  onSandbox("crowded-100", "pulumi up, maxSurge 100%", ours(CROWDED, 9)),
  onSandbox("crowded-kubectl-all", "kubectl, all at once", theirs(CROWDED, 9)),
  onSandbox("crowded-3", "pulumi up, maxSurge 3", ours(CROWDED, 3)),
  onSandbox("crowded-kubectl-waves", "kubectl, waves of 3", theirs(CROWDED, 3)),
  onSandbox("large", "pulumi up, 200 nodes", { ...ours(LARGE, 200), audit: true }),
  { name: "model-500", title: "the model, 500 nodes", nodeFlags: MODEL_FLAGS, measure: () => measureModel(500) },
  { name: "model-5000", title: "the model, 5,000 nodes", nodeFlags: MODEL_FLAGS, measure: () => measureModel(5000) },
  { name: "random", title: "the model, 200 seeded mixes", measure: () => measureRandom(200) },
];
