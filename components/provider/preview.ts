/** Shows each pool's plan during `pulumi preview`. A plan informs, and never fails the preview. */
import { inspect } from "node:util";
import type { PlanRequest } from "../../src/service/plan/plan.ts";
import type { Inspection, Surroundings } from "../../src/service/requests.ts";
import { printable } from "../../src/reports/escape.ts";
import { notesText, poolText } from "../../src/reports/plan/text.ts";
import type { Plan, PoolPlan } from "../../src/engine/forecast/plan.ts";
import type { Peer, RolloutInputs } from "../node-pool/contract.ts";
import { agentPreview } from "./agent-preview.ts";
import { createEngineLog } from "./pulumi-log.ts";
import { readInputs } from "./pool-inputs.ts";
import { requestWith } from "./plan-request.ts";
import type { Line, Write } from "./reporter.ts";

type Planner = (request: PlanRequest) => Promise<Plan>;

/** What `check` has found out about a pool. */
export interface Findings {
  readonly peers: readonly Peer[];
  readonly olds: Partial<RolloutInputs>;
  /** Absent if an input is unknown, or the cluster is out of reach. */
  readonly live: Inspection | undefined;
}

/** Only stack config lists its pools in full: a program may declare one later. */
const droppedFromConfig = ({ olds, peers }: Findings): string[] =>
  (olds.__siblings ?? []).map(({ name }) => name).filter((name) => !peers.some((peer) => peer.name === name));

const isAlarming = ({ verdict, imageFailures, mayFail }: PoolPlan): boolean =>
  verdict === "blocked" || verdict === "partial" || imageFailures.length + mayFail.length > 0;

export class Previews {
  readonly #planner: Planner;
  readonly #surroundings: Surroundings;
  readonly #writerFor: (urn: string, pool: string) => Write;
  /** By URN, until it is shown. */
  readonly #offered = new Map<string, { inputs: RolloutInputs; findings: Findings }>();
  /** The pools of one stack ask for the same plan. */
  readonly #plans = new Map<string, Promise<Plan>>();
  readonly #said = new Set<string>();

  constructor(planner: Planner, surroundings: Surroundings, writerFor: (urn: string, pool: string) => Write) {
    this.#planner = planner;
    this.#surroundings = surroundings;
    this.#writerFor = writerFor;
  }

  /** Shows the plan at once if the pool would change, or another would go. Else it waits for `show`. */
  async offer(inputs: RolloutInputs, findings: Findings): Promise<void> {
    const { urn } = inputs.__origin;
    this.#offered.set(urn, { inputs, findings });
    if (!findings.live?.upToDate || droppedFromConfig(findings).length > 0) await this.show(urn);
  }

  /** Does nothing outside a preview. */
  async show(urn: string): Promise<void> {
    const offer = this.#offered.get(urn);
    if (!offer) return;
    this.#offered.delete(urn);
    const lines = await this.#linesFor(offer.inputs, offer.findings).catch((error: unknown): Line[] => [
      { kind: "warning", text: printable(`No plan could be made: ${inspect(error)}`) },
    ]);
    const write = this.#writerFor(urn, offer.inputs.name);
    for (const line of lines) await write(line);
  }

  async #linesFor(inputs: RolloutInputs, findings: Findings): Promise<Line[]> {
    const wish = readInputs(inputs);
    if (!wish) {
      const text = `Partial plan: pool ${inputs.name} has an input that is not known yet, so it is checked only during the update.`;
      return [{ kind: "warning", text }];
    }
    if (wish.spec.agent) return agentPreview(wish.spec, findings.live);
    const request = { ...requestWith(wish, findings.peers), deployed: droppedFromConfig(findings) };
    const key = JSON.stringify(request);
    const planning = this.#plans.get(key) ?? this.#planner({ ...request, ...this.#surroundings });
    this.#plans.set(key, planning);
    const plan = await planning;
    const shown = plan.pools.filter(
      ({ name, action }) => action === "remove" || (name === inputs.name && action !== "none"),
    );
    const due = shown.filter((pool) => !this.#said.has(poolText(pool)));
    if (due.length === 0) return [];
    const texts = [...due.map(poolText), ...notesText(plan)].filter((text) => !this.#said.has(text));
    for (const text of texts) this.#said.add(text);
    // One message, as Pulumi puts the first line of the last one on the resource's row.
    return [{ kind: due.some(isAlarming) || plan.parked.length > 0 ? "warning" : "info", text: texts.join("\n") }];
  }
}

/** The engine and its model are loaded only once there is something to plan. */
export const enginePreviews = (surroundings: Surroundings): Previews =>
  new Previews(
    async (request) => (await import("../../src/service/plan/plan.ts")).planPools(request),
    surroundings,
    createEngineLog(process.argv.at(-1) ?? "", console.log),
  );
