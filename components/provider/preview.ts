/** Shows each pool's plan during `pulumi preview`. A plan informs, and never fails the preview. */
import { inspect } from "node:util";
import { planPools, type PlanRequest, type PoolInspection, type ProcessEnvironment } from "../../src/service/index.ts";
import { printable } from "../../src/reports/escape.ts";
import { notesText, poolText } from "../../src/reports/plan/text.ts";
import type { ClusterPlan, PoolPlan } from "../../src/engine/forecast/plan.ts";
import type { PeerPool, RolloutInputs } from "../node-pool/contract.ts";
import { formatProblem } from "../problems.ts";
import { agentPreview } from "./agent-preview.ts";
import { createPulumiLog } from "./pulumi-log.ts";
import { parsePoolInputs } from "./pool-inputs.ts";
import { planRequestWithPeers } from "./plan-request.ts";
import type { LogLine, LogWriter } from "./reporter.ts";
import { ownerOf } from "./state.ts";

type Planner = (request: PlanRequest) => Promise<ClusterPlan>;

/** What `check` has found out about a pool. */
export interface CheckFindings {
  readonly peers: readonly PeerPool[];
  readonly olds: Partial<RolloutInputs>;
  /** This is undefined if an input is unknown, or if the cluster cannot be reached. */
  readonly live: PoolInspection | undefined;
}

/**
 * Finds the pools that the stack's config no longer has. Pools in code are left out, as a program may yet declare them.
 */
const droppedFromConfig = ({ olds, peers }: CheckFindings): string[] =>
  (olds.__siblings ?? []).map(({ name }) => name).filter((name) => !peers.some((peer) => peer.name === name));

const incompletePlanWarning = (message: string): LogLine => ({
  kind: "warning",
  text: printable(formatProblem({ reason: "PlanIncomplete", message })),
});

/** A later upload under a pinned name changes no input, so only a plan can tell of it. */
function hasPinnedImageName({ pool }: RolloutInputs, { live }: CheckFindings): boolean {
  const settled = live?.journal?.settled;
  return !pool.agent && settled !== undefined && settled.image !== settled.imageId;
}

/**
 * Returns this stack's scope if the resource is new and its pool is somebody else's, so that the plan shows the refusal.
 * An existing resource may own a pool under another scope, since a stack can be renamed.
 */
function contestedScopeOf(inputs: RolloutInputs, { olds, live }: CheckFindings): string | undefined {
  const { scope } = ownerOf("", inputs);
  return olds.name === undefined && (live?.journal?.owner.scope ?? scope) !== scope ? scope : undefined;
}

const needsWarning = ({ verdict, imageFailures, mayFail, warningDetails, kubernetes, scheduling }: PoolPlan): boolean =>
  kubernetes?.downgrade === true ||
  (scheduling?.leftWithNoNode ?? []).length > 0 ||
  warningDetails.some(({ reason }) => reason === "DriftDetected") ||
  verdict === "blocked" ||
  verdict === "partial" ||
  imageFailures.length + mayFail.length > 0;

export class PlanPreviewer {
  readonly #planner: Planner;
  readonly #environment: ProcessEnvironment;
  readonly #writerFor: (urn: string, pool: string) => LogWriter;
  /** The pools whose plans have not been shown yet, by URN. */
  readonly #pending = new Map<string, { inputs: RolloutInputs; findings: CheckFindings }>();
  /** Plans are cached by request, because all the pools of one stack ask for the same plan. */
  readonly #plans = new Map<string, Promise<ClusterPlan>>();
  readonly #printed = new Set<string>();

  constructor(planner: Planner, environment: ProcessEnvironment, writerFor: (urn: string, pool: string) => LogWriter) {
    this.#planner = planner;
    this.#environment = environment;
    this.#writerFor = writerFor;
  }

  /**
   * Shows the plan at once if this pool would change or is somebody else's, if another would be removed, or if there
   * may be a newer image. Otherwise the plan waits for `show`.
   */
  async register(inputs: RolloutInputs, findings: CheckFindings): Promise<void> {
    const { urn } = inputs.__origin;
    this.#pending.set(urn, { inputs, findings });
    const { upToDate, imageDrift, nodesDown } = findings.live ?? {};
    const hasNews = !upToDate || (imageDrift ?? nodesDown) !== undefined || droppedFromConfig(findings).length > 0;
    if (hasNews || hasPinnedImageName(inputs, findings) || contestedScopeOf(inputs, findings)) await this.show(urn);
  }

  /** Shows a registered plan. It does nothing for a pool that has none. */
  async show(urn: string): Promise<void> {
    const pending = this.#pending.get(urn);
    if (!pending) return;
    this.#pending.delete(urn);
    const lines = await this.#linesFor(pending.inputs, pending.findings).catch((error: unknown): LogLine[] => [
      incompletePlanWarning(`No plan could be made: ${inspect(error)}`),
    ]);
    const write = this.#writerFor(urn, pending.inputs.name);
    for (const line of lines) await write(line);
  }

  async #linesFor(inputs: RolloutInputs, findings: CheckFindings): Promise<LogLine[]> {
    const parsed = parsePoolInputs(inputs);
    if (!parsed) {
      const text = `Partial plan: pool ${inputs.name} has an input that is not known yet, so it is checked only during the update.`;
      return [incompletePlanWarning(text)];
    }
    if (parsed.spec.agent) return agentPreview(parsed.spec, findings.live);
    const scope = contestedScopeOf(inputs, findings);
    const request = {
      ...planRequestWithPeers(parsed, findings.peers),
      deployed: droppedFromConfig(findings),
      ...(scope !== undefined && { scope, keepsUndeclared: true }),
    };
    const key = JSON.stringify(request);
    const planning = this.#plans.get(key) ?? this.#planner({ ...request, ...this.#environment });
    this.#plans.set(key, planning);
    const plan = await planning;
    const shown = plan.pools.filter(
      ({ name, action, warnings }) =>
        action === "remove" || (name === inputs.name && (action !== "none" || warnings.length > 0)),
    );
    // The pools of two clusters may well have the same plan, and each has to show it.
    const cluster = JSON.stringify(parsed.access);
    const isNew = (text: string): boolean => !this.#printed.has(cluster + text);
    const due = shown.filter((pool) => isNew(poolText(pool)));
    if (due.length === 0) return [];
    const texts = [...due.map(poolText), ...notesText(plan)].filter(isNew);
    for (const text of texts) this.#printed.add(cluster + text);
    // The texts are sent as one message, because Pulumi shows the first line of the last message on the resource's row.
    return [{ kind: due.some(needsWarning) || plan.parked.length > 0 ? "warning" : "info", text: texts.join("\n") }];
  }
}

export type Previews = Pick<PlanPreviewer, "register" | "show">;

export const createPlanPreviewer = (environment: ProcessEnvironment): PlanPreviewer =>
  new PlanPreviewer(planPools, environment, createPulumiLog(process.argv.at(-1) ?? "", console.log));
