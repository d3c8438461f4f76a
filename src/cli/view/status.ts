import {
  type ClusterStatus,
  hasRunner,
  type LeftoverTaintStatus,
  type NodeStatus,
  type OldImage,
  type PoolStatus,
} from "../../service/index.ts";
import { oneLine } from "../../reports/escape.ts";
import { withReason } from "../../reports/problem.ts";
import { progressCounts, phaseLabel } from "../../reports/progress.ts";
import { pluralize, formatSeconds } from "../../lib/text.ts";
import type { ParkedController } from "../../engine/model/parking.ts";
import { progressBar, waitLines } from "./progress-bar.ts";

const STATES = {
  paused: "paused",
  awaitingApproval: "waiting for approval",
  stopped: "stopped, unfinished",
  held: "held",
};
/** Nodes in these steps are the first to be left out of a frame that is too tall. */
const IDLE_STEPS: readonly string[] = ["serving", "fenced", "drained", "proven"];

export interface StatusViewOptions {
  /** An interactive view has a progress bar. */
  readonly isInteractive: boolean;
  readonly rows?: number;
}

/** The whole id is shown, because it is what an operator gives to other commands. */
const imageText = (id: string, name: string | undefined): string =>
  oneLine(name && name !== id ? `${name} (${id})` : id);

function headline(pool: PoolStatus, { isInteractive }: StatusViewOptions): string {
  const { name, state, progress, rollingBack, secondsLeft, generation, size, imageId = "", imageName } = pool;
  if (state === "settled" || !progress) {
    const summary =
      generation === undefined
        ? "no servers"
        : `node group ${generation}, size ${size}, image ${imageText(imageId, imageName)}`;
    return `${name}: ${state === "held" ? "held before its rollout" : "settled"}; ${summary}`;
  }
  const doing = state === "running" ? (pool.phase ?? "running") : STATES[state];
  const parts = [
    phaseLabel({ phase: doing, rollingBack }),
    ...progressCounts({ ...pool, ...progress }),
    ...(secondsLeft === undefined
      ? []
      : [`about ${formatSeconds(secondsLeft)} ${state === "running" ? "left" : "once it goes on"}`]),
  ];
  return `${name}: ${isInteractive ? progressBar(progress.fraction) : `${Math.floor(progress.fraction * 100)}%`} ${parts.join("; ")}`;
}

function nodeLines(nodes: readonly NodeStatus[], maxNodes: number): string[] {
  const width = Math.max(0, ...nodes.map(({ name }) => name.length));
  const busiest = new Set(
    nodes.toSorted((a, b) => +IDLE_STEPS.includes(a.step) - +IDLE_STEPS.includes(b.step)).slice(0, maxNodes),
  );
  const lines = nodes
    .filter((node) => busiest.has(node))
    .map(({ name, role, step, ready, podsLeft }) => {
      const load = podsLeft === undefined ? "" : `, ${pluralize(podsLeft, "pod")} left`;
      const isDown = !ready && !["booting", "failed", "removing"].includes(step);
      return `  ${oneLine(name).padEnd(width)}  ${role.padEnd(4)}  ${step}${load}${isDown ? ", not Ready" : ""}`;
    });
  return nodes.length > maxNodes ? [...lines, `  and ${nodes.length - maxNodes} more`] : lines;
}

function historyLines({ state, last, imageId, imageName, previousImageId, previousImageName }: PoolStatus): string[] {
  if (state !== "settled") {
    return imageId && previousImageId && imageId !== previousImageId
      ? [`  image ${imageText(previousImageId, previousImageName)} -> ${imageText(imageId, imageName)}`]
      : [];
  }
  if (!last) return [];
  const outcome = last.outcome === "completed" ? "completed" : "rolled back";
  const cause = last.cause === undefined ? "" : `: ${oneLine(last.cause)}`;
  return [
    `  last rollout began ${last.startedAt.replace(/\.\d+/, "")}, ${outcome} after ${formatSeconds(last.seconds)}${cause}`,
  ];
}

function taintLine({ node, pool, taint, cordoned }: LeftoverTaintStatus): string {
  const effect = taint && `tainted ${taint === "hard" ? "NoSchedule" : "PreferNoSchedule"}`;
  return `  ${node}${pool ? ` (pool ${pool})` : ""}: ${[cordoned && "cordoned", effect].filter(Boolean).join(", ")}`;
}

function parkedLines({ name, pools: holders, restore }: ParkedController, { pools }: ClusterStatus): string[] {
  const hasActiveRollout = pools.some(({ name, state }) => holders.includes(name) && hasRunner(state));
  const line = `  ${name}, for pool ${holders.join(", ")}`;
  if (hasActiveRollout) return [oneLine(line)];
  const advice = `${line}, which nothing is running. Run the rollout again, or restore it now:`;
  return [advice, ...restore.map((command) => `    ${command}`)].map(oneLine);
}

function imageLine({ id, name, usedBy }: OldImage): string {
  const users = usedBy.map(({ group, servers, controlPlane }) => {
    const size = servers === 0 ? "empty" : pluralize(servers, "server");
    return `${group} (${controlPlane ? "control plane, " : ""}${size})`;
  });
  return oneLine(`  ${imageText(id, name)}: ${users.join(", ") || "nothing in this cluster"}`);
}

const section = (title: string, lines: readonly string[]): string[] => (lines.length > 0 ? ["", title, ...lines] : []);

/** Renders the status as paragraphs, each under a heading that is not indented. */
export function statusLines(status: ClusterStatus, viewOptions: StatusViewOptions): string[] {
  const { cluster, runner, pools, fences: leftoverTaints, parked = [], oldImages, gaps } = status;
  const render = (maxNodes: number): string[] => [
    `Cluster ${cluster}: ${runner === undefined ? "no rollout is running" : `run by ${oneLine(runner)}`}`,
    ...(pools.length === 0 ? ['It has no pools. "node-rollout import" prints the config that adopts its groups.'] : []),
    ...pools.flatMap((pool) => [
      "",
      headline(pool, viewOptions),
      ...waitLines(pool),
      ...[pool.imageDrift, pool.nodesDown].flatMap((text) =>
        text ? `  ${oneLine(withReason(text, "DriftDetected"))}` : [],
      ),
      ...historyLines(pool),
      ...nodeLines(pool.nodes, maxNodes),
    ]),
    ...section(
      "Parked autoscalers and healers:",
      parked.flatMap((each) => parkedLines(each, status)),
    ),
    ...section("Taints and cordons still in place, until a run finishes or rolls back:", leftoverTaints.map(taintLine)),
    ...section("Old images, and what still uses them:", oldImages.map(imageLine)),
    ...section(
      "Not shown:",
      gaps.map((gap) => `  ${oneLine(gap)}`),
    ),
  ];
  const whole = render(Infinity);
  const { rows = Infinity } = viewOptions;
  return whole.length < rows ? whole : render(Math.max(0, Math.floor((rows - 1 - render(0).length) / pools.length)));
}

/** Returns the lines that are new, each under its paragraph's heading, for output to a log. */
export function changedLines(before: readonly string[], after: readonly string[]): string[] {
  const known = new Set(before);
  const paragraphs = after.join("\n").split("\n\n");
  return paragraphs.flatMap((paragraph) => {
    const [heading = "", ...details] = paragraph.split("\n");
    const fresh = details.filter((line) => !known.has(line));
    return fresh.length > 0 || !known.has(heading) ? [heading, ...fresh] : [];
  });
}
