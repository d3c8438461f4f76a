import { CROWDED, LARGE, type Mix, type Pace, scaled, SLOW_CLOUD, STANDARD } from "./mixes.ts";
import { DIRECTIONS, measureDecisions, measureGrowth } from "./model/scale.ts";
import { measureEstimates, measureRandom, measureTime } from "./model/times.ts";
import type { Measurement } from "./results.ts";
import { kubectl } from "./sandbox/kubectl.ts";
import { product } from "./sandbox/product.ts";
import { rollingUpdate } from "./sandbox/rolling-update.ts";
import { onClusterApi, onMagnum, type Site } from "./sandbox/sites.ts";
import { runTrial, type Trial } from "./sandbox/trial.ts";

export interface Case {
  readonly name: string;
  readonly title: string;
  /** A baseline that breaks a promise does not fail the benchmark. The report only records it. */
  readonly isBaseline?: boolean;
  /** The case uses little CPU, so it runs at the same time as other such cases. */
  readonly mostlyWaits?: boolean;
  /** The heading under which a case in the sandbox is shown. */
  readonly table?: string;
  readonly nodeFlags?: readonly string[];
  readonly measure: (timeScale: number) => Promise<Measurement>;
}

function onSandbox<Kind extends Site>(name: string, title: string, trial: Trial<Kind>): Case {
  const { mix, contender, surge } = trial;
  const isBaseline = contender !== product;
  const measure = (timeScale: number): Promise<Measurement> => runTrial({ ...trial, mix: scaled(mix, timeScale) });
  return { name, title, isBaseline, mostlyWaits: isBaseline && surge < mix.nodes, measure };
}

const under = (table: string, cases: readonly Case[]): Case[] => cases.map((each) => ({ ...each, table }));

/** Without a heap limit, V8 on a large machine lets garbage grow to several times the memory in use. */
const SMALL_HEAP = ["--max-old-space-size=1200"];

const onModel = (name: string, title: string, measure: Case["measure"]): Case => ({
  name,
  title,
  nodeFlags: ["--expose-gc"],
  measure,
});

const ours = (mix: Mix, surge: number): Trial => ({ mix, surge, build: onMagnum, contender: product });
const theirs = (mix: Mix, surge: number) => ({ mix, surge, build: onMagnum, contender: kubectl });
const oursOnMachines = (surge: number): Trial => ({ ...ours(STANDARD, surge), build: onClusterApi });
const peer = (pace: Pace) => ({ mix: STANDARD, ...pace, build: onClusterApi, contender: rollingUpdate });

export const CASES: readonly Case[] = [
  ...under("Standard mix", [
    onSandbox("surge-100", "pulumi up, maxSurge 100%", ours(STANDARD, 12)),
    onSandbox("three-pools", "pulumi up, three pools of 4", { ...ours(STANDARD, 4), pools: 3 }),
    onSandbox("kubectl-all", "kubectl, all at once", theirs(STANDARD, 12)),
    onSandbox("surge-25", "pulumi up, maxSurge 25%", ours(STANDARD, 3)),
    onSandbox("kubectl-waves", "kubectl, waves of 3", theirs(STANDARD, 3)),
    onSandbox("auto", "pulumi up, maxSurge 1, auto", { ...ours(STANDARD, 1), maxUnavailable: "auto" }),
    onSandbox("kubectl-single", "kubectl, node by node", theirs(STANDARD, 1)),
  ]),
  ...under("Crowded mix", [
    onSandbox("crowded-100", "pulumi up, maxSurge 100%", ours(CROWDED, 9)),
    onSandbox("crowded-kubectl-all", "kubectl, all at once", theirs(CROWDED, 9)),
    onSandbox("crowded-3", "pulumi up, maxSurge 25%", ours(CROWDED, 3)),
    onSandbox("crowded-kubectl-waves", "kubectl, waves of 3", theirs(CROWDED, 3)),
  ]),
  ...under("Standard mix on Machines", [
    onSandbox("machines-100", "pulumi up, maxSurge 100%", oursOnMachines(12)),
    onSandbox("cluster-api-100", "Cluster API, maxSurge 100%", peer({ surge: 12 })),
    onSandbox("cluster-api-no-limits", "Cluster API, no limits", peer({ surge: 12, maxUnavailable: 12 })),
    onSandbox("machines-25", "pulumi up, maxSurge 25%", oursOnMachines(3)),
    onSandbox("cluster-api-25", "Cluster API, maxSurge 25%", peer({ surge: 3 })),
    onSandbox("machines-1", "pulumi up, maxSurge 1", oursOnMachines(1)),
    onSandbox("cluster-api-1", "Cluster API, its defaults", peer({ surge: 1 })),
  ]),
  ...under("Large cluster", [onSandbox("large", "pulumi up, 200 nodes", { ...ours(LARGE, 200), audit: true })]),
  onModel("slow-cloud", "maxSurge 10%", () => measureTime(SLOW_CLOUD, { surge: 10 })),
  onModel("slow-cloud-auto", "maxSurge 10%, auto", () =>
    measureTime(SLOW_CLOUD, { surge: 10, maxUnavailable: "auto" }),
  ),
  onModel("decisions", "Node.js's default heap", () => measureDecisions(5000)),
  { ...onModel("small-heap", "A heap of 1,200 MB", () => measureDecisions(5000)), nodeFlags: SMALL_HEAP },
  ...DIRECTIONS.map((direction) => onModel(direction.name, direction.title, () => measureGrowth(direction))),
  onModel("random", "200 seeded mixes", () => measureRandom(200)),
  onModel("estimates", "the plan's estimate for 200 seeded mixes", () => measureEstimates(200)),
];
