/** The dynamic provider of a guard's drains. Pulumi deletes a drain before the resource that it depends on. */
import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import {
  type CloudScope,
  type GuardApi,
  guardNameOf,
  type GuardRequest,
  type ProcessEnvironment,
  requireDone,
  scopeOf,
} from "../../src/service/index.ts";
import { GUARD_TYPE } from "../../src/config/resource-types.ts";
import { formatErrorWith, StepFailure } from "./errors.ts";
import type { ProgressReporter, ReporterFactory } from "./reporter.ts";
import { withoutUndefined } from "./state.ts";
import type { DrainInputs } from "../drain-guard/contract.ts";
import { parseDrainInputs } from "./drain-guard-inputs.ts";

/** Pulumi stores this, so later releases must be able to read it. A state from an older release has no `seenIn`. */
interface DrainState extends DrainInputs {
  readonly seenIn?: CloudScope | undefined;
}

interface DiffResult {
  readonly changes: boolean;
  readonly replaces?: readonly string[];
  readonly deleteBeforeReplace?: boolean;
}

const formatGuardError = (error: unknown, { __origin: { guard } }: DrainInputs): string =>
  formatErrorWith(
    error,
    ({ path, message }) => `DrainGuard "${guard}"${path && `, argument ${path}`}: ${message}`,
  ).join("\n");

/** Inputs are compared as JSON, because an undefined value comes back from the state as a missing key. */
const comparableInputs = ({ nodeGroup, access, settings, retained, __origin }: DrainInputs): unknown =>
  withoutUndefined({ nodeGroup, access, settings, retained, __origin });

/** Returns a key that all the drains of one guard share. */
const guardKeyOf = ({ __origin: { urn, guard } }: DrainInputs): string =>
  `${urn.slice(0, urn.lastIndexOf(GUARD_TYPE))}${guard}`;

export class DrainProvider {
  readonly #guards: GuardApi;
  readonly #environment: ProcessEnvironment;
  readonly #reporterFor: ReporterFactory;
  /**
   * The id of the drain that this update keeps, by guard name. Another drain of that name has been renamed or replaced,
   * so deleting it must not drain the nodes.
   */
  readonly #keptDrainIds = new Map<string, string>();
  /**
   * Each guard's settings as the program has them now. Pulumi never updates a drain that is due to be deleted, so the
   * settings in its state may be out of date.
   */
  readonly #latestSettings = new Map<string, Pick<GuardRequest, "settings" | "controlPlane">>();

  constructor(guards: GuardApi, environment: ProcessEnvironment, reporterFor: ReporterFactory) {
    this.#guards = guards;
    this.#environment = environment;
    this.#reporterFor = reporterFor;
  }

  check(_olds: unknown, news: DrainInputs): { inputs: DrainInputs; failures: { property: string; reason: string }[] } {
    try {
      const parsed = parseDrainInputs(news);
      if (parsed) this.#latestSettings.set(guardKeyOf(news), parsed);
      return { inputs: news, failures: [] };
    } catch (error) {
      return { inputs: news, failures: [{ property: "", reason: formatGuardError(error, news) }] };
    }
  }

  /**
   * Before a delete-before-replace, Pulumi calls this with an unknown `resourceId` to learn what it must delete first.
   */
  async diff(id: string, olds: DrainInputs, news: DrainInputs): Promise<DiffResult> {
    if (olds.resourceId !== news.resourceId)
      return { changes: true, replaces: ["resourceId"], deleteBeforeReplace: false };
    return this.#step(olds, async (request) => {
      this.#keptDrainIds.set(guardNameOf(request), id);
      // A failed drain leaves Pulumi's state unchanged, so only the cluster shows that it has to be undone.
      return {
        changes:
          !isDeepStrictEqual(comparableInputs(olds), comparableInputs(news)) ||
          (await this.#guards.hasLeftoverState(request)),
      };
    });
  }

  /**
   * Waits for the new server's Node. Pulumi deletes old resources last, so the old server's pods can then move to it.
   */
  create(inputs: DrainInputs): Promise<{ id: string; outs: DrainState }> {
    return this.#step(inputs, async (request, reporter) => {
      const id = randomUUID();
      const seenIn = request.settings.onDelete === "drain" ? await this.#preflight(request, reporter) : undefined;
      this.#keptDrainIds.set(guardNameOf(request), id);
      return { id, outs: withoutUndefined({ ...inputs, seenIn }) };
    });
  }

  update(_id: string, { seenIn }: DrainState, news: DrainInputs): Promise<{ outs: DrainState }> {
    return this.#step(news, async (request, reporter) => {
      await this.#guards.undoDrain(request, reporter);
      return { outs: withoutUndefined({ ...news, seenIn }) };
    });
  }

  delete(id: string, state: DrainState): Promise<void> {
    return this.#step(state, async (request, reporter) => {
      if ((this.#keptDrainIds.get(guardNameOf(request)) ?? id) !== id) return;
      if (state.retained) return this.#guards.undoDrain(request, reporter);
      const latest = this.#latestSettings.get(guardKeyOf(state)) ?? request;
      const { rollout, hooks } = latest.settings;
      // A program may drop controlPlane in the same update as its last control-plane server.
      const controlPlane = latest.controlPlane ?? request.controlPlane;
      const settings = { ...request.settings, rollout, hooks };
      const outcome = await this.#guards.drain({ ...request, settings, controlPlane, seenIn: state.seenIn }, reporter);
      requireDone(outcome);
    });
  }

  /** Returns the project and region in which the target was found. */
  async #preflight(request: GuardRequest, reporter: ProgressReporter): Promise<CloudScope> {
    await this.#guards.ensureTargetReady(request, reporter);
    return scopeOf(await this.#guards.logIn(request));
  }

  async #step<T>(
    inputs: DrainInputs,
    work: (request: GuardRequest, reporter: ProgressReporter) => Promise<T>,
  ): Promise<T> {
    const { urn, guard } = inputs.__origin;
    const reporter = this.#reporterFor(urn, guard);
    try {
      const parsed = parseDrainInputs(inputs);
      if (!parsed) throw new Error(`Pulumi asked to act on guard ${guard} while some of its inputs are unknown.`);
      const result = await work({ ...parsed, ...this.#environment }, reporter);
      reporter.succeeded();
      return result;
    } catch (error) {
      throw new StepFailure(formatGuardError(error, inputs), `DrainGuard ${guard}`);
    } finally {
      await reporter.close();
    }
  }
}
