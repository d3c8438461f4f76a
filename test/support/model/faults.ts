/** Things that go wrong during a rollout on the model. Each passes, so that a later run can finish. */
import { WATCH_TIMING } from "../../../src/clients/kubernetes/watch/informer.ts";
import { RolloutError } from "../../../src/lib/errors.ts";
import type { Call } from "../../../src/engine/simulation/port-calls.ts";
import type { dice } from "./workload-mixes.ts";
import type { Scenario } from "./scenario.ts";

export interface Theatre {
  readonly sim: Scenario;
  readonly random: ReturnType<typeof dice>;
  /** Ends the present runner, whose successor starts at once. */
  readonly kill: () => void;
  readonly startRival: () => void;
}

const SECOND = 1000;
/** The longest that a runner waits before it tries a failed call again. */
const RETRY_MS = 30 * SECOND;

function failCalls({ sim }: Theatre, forMs: number, fails: (call: Call) => boolean) {
  const failing = (call: Call) => {
    if (/^(lock|hooks|evidence)\./.test(call.kind) || !fails(call)) return;
    const service = call.kind.startsWith("driver.") ? "The OpenStack API" : "The API server";
    throw new RolloutError(`${service} is unavailable for ${call.kind}.`, { transient: true });
  };
  sim.judge.noteHindrance(forMs + RETRY_MS);
  sim.clock.linger(forMs, sim.world.calls.intercept(failing, { reads: true }));
}

function someServer({ sim, random }: Theatre) {
  const { servers, store } = sim.world;
  const working = [...servers.all.values()].filter(
    (server) => server.status === "running" && store.nodes.get(server.nodeName)?.ready,
  );
  return working.length > 0 ? random.pick(...working) : undefined;
}

function forAWhile({ sim, random }: Theatre, mostSeconds: number, undo: () => void) {
  sim.clock.linger(random.between(1, mostSeconds) * SECOND, undo);
}

function takeDown(theatre: Theatre, how: "stop" | "cutOff") {
  const { servers } = theatre.sim.world;
  const server = someServer(theatre);
  if (!server) return;
  servers[how](server.id);
  forAWhile(theatre, 400, () => {
    const now = servers.all.get(server.id);
    if (now && now.status !== "deleting" && now.imageId === server.imageId) servers.revive(server.id);
  });
}

export const FAULTS = {
  kill: ({ kill }) => kill(),
  lostJournal: ({ sim, kill }) => {
    kill();
    sim.world.journals.texts.clear();
    sim.judge.noteLostJournal();
  },
  rival: ({ startRival }) => startRival(),
  lostLock: ({ sim }) => sim.world.lock.force("lost"),
  pausedLock: (theatre) => {
    const { lock } = theatre.sim.world;
    const { holder } = lock;
    lock.force("paused");
    theatre.sim.judge.noteHindrance(60 * SECOND);
    forAWhile(theatre, 60, () => lock.holder === holder && lock.force("held"));
  },
  apiOutage: (theatre) => {
    const { sim, random } = theatre;
    const forMs = random.between(1, 90) * SECOND;
    sim.world.watches.interrupt();
    failCalls(theatre, forMs, ({ kind, phase }) => phase === "before" && /^(cluster|journal|controllers)\./.test(kind));
    sim.clock.linger(forMs, () => sim.world.watches.restore());
  },
  stalledWatches: ({ sim }) => {
    sim.world.watches.stall();
    sim.judge.noteHindrance(WATCH_TIMING.silenceMs);
    sim.clock.linger(WATCH_TIMING.silenceMs, () => sim.world.watches.restore());
  },
  cloudOutage: (theatre) =>
    failCalls(
      theatre,
      theatre.random.between(1, 90) * SECOND,
      ({ kind, phase }) => phase === "before" && kind.startsWith("driver."),
    ),
  flakyCalls: (theatre) =>
    failCalls(theatre, 120 * SECOND, ({ phase }) => phase === "before" && theatre.random.chance(0.3)),
  lostReplies: (theatre) =>
    failCalls(
      theatre,
      120 * SECOND,
      ({ phase, number }) => phase === "after" && number !== undefined && theatre.random.chance(0.3),
    ),
  failedBoots: ({ sim, random }) => void (sim.world.servers.failingBoots += random.between(1, 2)),
  noQuota: (theatre) => {
    const { servers } = theatre.sim.world;
    servers.quota = { ...servers.quota, instances: 0 };
    forAWhile(theatre, 600, () => (servers.quota = { ...servers.quota, instances: Infinity }));
  },
  hangingHook: ({ sim }) => {
    const { hooks } = sim.world;
    const { script } = hooks;
    hooks.script = () => {
      hooks.script = script;
      return { durationMs: Infinity };
    };
  },
  stoppedServer: (theatre) => takeDown(theatre, "stop"),
  cutOffNode: (theatre) => takeDown(theatre, "cutOff"),
  deletedServer: (theatre) => {
    const server = someServer(theatre);
    if (server) theatre.sim.world.servers.discard(server.id);
  },
} satisfies Record<string, (theatre: Theatre) => void>;

export type FaultName = keyof typeof FAULTS;
