/** These faults can be injected into a rollout on the model. Each is temporary, so that a later run can finish. */
import { WATCH_TIMING } from "../../../src/clients/kubernetes/watch/informer.ts";
import { RolloutError } from "../../../src/lib/errors.ts";
import type { InterceptedCall } from "./faulty-world.ts";
import type { seededRandom } from "./workload-mixes.ts";
import type { Scenario } from "./scenario.ts";

export interface FaultContext {
  readonly sim: Scenario;
  readonly random: ReturnType<typeof seededRandom>;
  /** Ends the present runner, whose successor starts at once. */
  readonly kill: () => void;
  readonly startSecondRunner: () => void;
}

const SECOND = 1000;
/** The longest that a runner waits before it tries a failed call again. */
const RETRY_MS = 30 * SECOND;

function failCalls({ sim }: FaultContext, forMs: number, fails: (call: InterceptedCall) => boolean) {
  const failing = (call: InterceptedCall) => {
    if (/^(lock|hooks|diagnostics)\./.test(call.kind) || !fails(call)) return;
    const isCloud = call.kind.startsWith("driver.");
    const service = isCloud ? "The OpenStack API" : "The API server";
    const reason = isCloud ? "CloudUnreachable" : "KubernetesUnreachable";
    throw new RolloutError(reason, `${service} is unavailable for ${call.kind}.`, { transient: true });
  };
  sim.checker.noteFaultWindow(forMs + RETRY_MS);
  sim.clock.scheduleWithFullDelay(forMs, sim.world.calls.intercept(failing, { reads: true }));
}

function someServer({ sim, random }: FaultContext) {
  const { servers, store } = sim.world;
  const working = [...servers.all.values()].filter(
    (server) => server.status === "running" && store.nodes.get(server.nodeName)?.ready,
  );
  return working.length > 0 ? random.pick(...working) : undefined;
}

function undoAfterRandomDelay({ sim, random }: FaultContext, mostSeconds: number, undo: () => void) {
  sim.clock.scheduleWithFullDelay(random.between(1, mostSeconds) * SECOND, undo);
}

function takeDown(context: FaultContext, how: "stop" | "makeUnreachable") {
  const { servers } = context.sim.world;
  const server = someServer(context);
  if (!server) return;
  servers[how](server.id);
  undoAfterRandomDelay(context, 400, () => {
    const now = servers.all.get(server.id);
    if (now && now.status !== "deleting" && now.imageId === server.imageId) servers.recover(server.id);
  });
}

export const FAULTS = {
  kill: ({ kill }) => kill(),
  lostJournal: ({ sim, kill }) => {
    kill();
    sim.world.journals.texts.clear();
    sim.checker.noteLostJournal();
  },
  secondRunner: ({ startSecondRunner }) => startSecondRunner(),
  lostLock: ({ sim }) => sim.world.lock.force("lost"),
  pausedLock: (context) => {
    const { lock } = context.sim.world;
    const { holder } = lock;
    lock.force("paused");
    context.sim.checker.noteFaultWindow(60 * SECOND);
    undoAfterRandomDelay(context, 60, () => lock.holder === holder && lock.force("held"));
  },
  apiOutage: (context) => {
    const { sim, random } = context;
    const forMs = random.between(1, 90) * SECOND;
    sim.world.watches.interrupt();
    failCalls(context, forMs, ({ kind, phase }) => phase === "before" && /^(cluster|journal|controllers)\./.test(kind));
    sim.clock.scheduleWithFullDelay(forMs, () => sim.world.watches.restore());
  },
  stalledWatches: ({ sim }) => {
    sim.world.watches.stall();
    sim.checker.noteFaultWindow(WATCH_TIMING.idleTimeoutMs);
    sim.clock.scheduleWithFullDelay(WATCH_TIMING.idleTimeoutMs, () => sim.world.watches.restore());
  },
  cloudOutage: (context) =>
    failCalls(
      context,
      context.random.between(1, 90) * SECOND,
      ({ kind, phase }) => phase === "before" && kind.startsWith("driver."),
    ),
  flakyCalls: (context) =>
    failCalls(context, 120 * SECOND, ({ phase }) => phase === "before" && context.random.chance(0.3)),
  lostReplies: (context) =>
    failCalls(
      context,
      120 * SECOND,
      ({ phase, number }) => phase === "after" && number !== undefined && context.random.chance(0.3),
    ),
  failedBoots: ({ sim, random }) => void (sim.world.servers.failingBoots += random.between(1, 2)),
  noQuota: (context) => {
    const { servers } = context.sim.world;
    servers.quota = { ...servers.quota, instances: 0 };
    undoAfterRandomDelay(context, 600, () => (servers.quota = { ...servers.quota, instances: Infinity }));
  },
  hangingHook: ({ sim }) => {
    const { hooks } = sim.world;
    const { script } = hooks;
    hooks.script = () => {
      hooks.script = script;
      return { durationMs: Infinity };
    };
  },
  stoppedServer: (context) => takeDown(context, "stop"),
  unreachableNode: (context) => takeDown(context, "makeUnreachable"),
  deletedServer: (context) => {
    const server = someServer(context);
    if (server) context.sim.world.servers.discard(server.id);
  },
} satisfies Record<string, (context: FaultContext) => void>;

export type FaultName = keyof typeof FAULTS;
