/** Rollouts of one small pool through the service, on a sandbox that all the draining suites share. */
import assert from "node:assert/strict";
import { connectPools } from "../../src/service/index.ts";
import { parsePool } from "../../src/config/schema/pool.ts";
import { idOf, isDaemon, isServing, nodeNameOf } from "../sandbox/cluster/index.ts";
import { violations } from "../sandbox/referee/index.ts";
import { until } from "../sandbox/until.ts";
import { useSandbox } from "./shared-sandbox.ts";

const OWNER = { id: "draining", name: "workers", scope: "test" };
const QUICK = { bootMs: 50, removeMs: 20, podStartMs: 50, podStopMs: 20, detachMs: 20 };
const PATIENT = { soak: "0s", bootTimeout: "10m", readyTimeout: "90s", drainTimeout: "90s" };
const PATIENCE_MS = 180_000;

export let sandbox;
let runs = [];

/** A suite on the shared sandbox. A test that fails prints all that its runs said. */
export function describeDraining(title, body) {
  describe(`draining: ${title}`, () => {
    useSandbox((lent) => (sandbox = lent));
    afterEach(async function () {
      if (this.currentTest.state === "failed") for (const run of runs) console.log(run.transcript.join("\n"));
      await Promise.all(runs.map((run) => run.interrupt()));
      runs = [];
    });
    body();
  });
}

/** One run, with all that it has told the user. */
export class Run {
  notices = [];
  waits = new Set();
  transcript = [];
  progress;
  /** For the referee, once the run has come to its own end. */
  reported;
  #pools = connectPools();
  #startedAt = Date.now();
  #outcome;
  #ended = false;

  /** `on` is a sandbox other than the shared one. The rest overrides fields of the request. */
  constructor(config, { name = "workers", on = sandbox, ...rest } = {}) {
    const request = {
      access: { cluster: "prod" },
      spec: parsePool(name, config),
      owner: { ...OWNER, name },
      env: on.env,
      cwd: on.dir,
      ...rest,
    };
    this.#outcome = this.#pools.applyPool(request, {
      notice: (level, text) => {
        this.notices.push(`${level}: ${text}`);
        this.#log(`${level}: ${text}`);
      },
      progress: (progress) => {
        this.progress = progress;
        for (const wait of progress.waitingFor) this.waits.add(wait);
        this.#log(`${progress.phase}, ${progress.podsLeft} pods left: ${progress.waitingFor.join(" | ")}`);
      },
    });
    void this.#outcome.then(describeOutcome, String).then((text) => {
      this.#log(text);
      this.#ended = true;
    });
  }

  /** Waits for something that must happen before the run ends. */
  until(what, probe) {
    const check = async () => {
      const ended = this.#ended;
      return (await probe()) || (ended && assert.fail(`The run ended before ${what}: ${this.transcript.at(-1)}`));
    };
    return until(what, check, PATIENCE_MS);
  }

  /** Resolves with the line that says so. */
  waitsFor(pattern) {
    return this.until(`a wait for ${pattern}`, () => [...this.waits].find((wait) => pattern.test(wait)));
  }

  assertSaid(pattern) {
    assert.match(this.notices.join("\n"), pattern);
  }

  get warnings() {
    return this.notices.filter((notice) => notice.startsWith("warning"));
  }

  /** Resolves with the outcome's text. */
  async ends(kind, patienceMs = PATIENCE_MS) {
    await until("the run to end", () => this.#ended, patienceMs);
    const outcome = await this.#outcome;
    assert.equal(outcome.kind, kind, describeOutcome(outcome));
    this.outcome = outcome;
    this.reported = { succeeded: kind === "done", message: describeOutcome(outcome) };
    return describeOutcome(outcome);
  }

  /** Stops it where it stands, with nothing undone. Unlike a kill, this frees the lock. */
  interrupt() {
    return this.#pools.shutdown();
  }

  #log(text) {
    this.transcript.push(`${String(Date.now() - this.#startedAt).padStart(8)} ms  ${text}`);
  }
}

function describeOutcome({ kind, fieldErrors, message = "" }) {
  return `${kind}: ${fieldErrors?.map((error) => [error.path, error.message].filter(Boolean).join(": ")).join("\n") ?? message}`;
}

/** Starts a run that ends with its test. */
export function startRun({ rollout, ...config }, options) {
  runs.push(new Run({ ...config, rollout: { ...PATIENT, ...rollout } }, options));
  return runs.at(-1);
}

/** Builds a cluster whose workers are adopted on the image "old", adds the image "new", and starts the referee. */
export async function adoptedPool({ size = 1, newImage, timing, group, otherGroups = [], ...scenario } = {}) {
  const groups = [{ name: "default-worker", size, ...group }, ...otherGroups];
  const { nodes } = await sandbox.scenario({ ...scenario, groups, timing: { ...QUICK, ...timing } });
  const config = { adopt: groups[0].name };
  await startRun({ image: "old", flavor: "m1.large", size, ...config }).ends("done");
  return controlsOf(nodes[config.adopt], config, newImage);
}

/** The same for a pool that the product has itself booted through Nova. `nova` adds to that part of its config. */
export async function novaPool({ size = 1, newImage, timing, workloads = [], nova, ...scenario } = {}) {
  const { network, userData } = await sandbox.novaScenario({ ...scenario, timing: { ...QUICK, ...timing } });
  const config = { nova: { networks: [network], userData, ...nova } };
  const others = sandbox.servers.list();
  await startRun({ image: "old", flavor: "m1.large", size, ...config }).ends("done");
  await sandbox.deploy(workloads);
  const made = sandbox.servers.list().filter((server) => !others.includes(server));
  return controlsOf(made.map(nodeNameOf), config, newImage);
}

async function controlsOf(blue, poolConfig, newImage) {
  const size = blue.length;
  sandbox.cloud.addImage({ name: "new", behaviour: newImage });
  const roll = (rollout = {}, config = {}, options = {}) =>
    startRun({ image: "new", flavor: "m1.large", size, ...poolConfig, ...config, rollout }, options);
  await sandbox.referee.start();

  /** The referee's record, once it shows no broken promise beyond `expected`. */
  async function assertSafe({ expected = [], ...limits } = {}) {
    const record = await sandbox.referee.record();
    const defaults = { maxServers: 2 * size, minReadyNodes: size, proveFirst: true };
    const report = { outcome: runs.at(-1)?.reported };
    assert.deepEqual(violations(record, { ...defaults, keptKeys: ["node-rollout/pool"], ...limits }, report), expected);
    return record;
  }

  async function assertReplaced(limits) {
    const record = await assertSafe({ maxMovesPerPod: 1, ...limits });
    assert.deepEqual(record.removals.map(({ node }) => node).sort(), blue.toSorted());
    assert.equal(record.oldServersLeft, 0);
    return record;
  }

  async function assertUntouched() {
    const { serversRequested, evictions, removals, interruptions } = await assertSafe();
    assert.deepEqual(
      { serversRequested, evictions, removals, interruptions },
      { serversRequested: 0, evictions: [], removals: [], interruptions: [] },
    );
  }

  return { blue, roll, assertSafe, assertReplaced, assertUntouched };
}

export const inDefault = (name) => ({ namespace: "default", name });

export const podsOf = (app) => sandbox.cluster.pods.list().filter(({ metadata }) => metadata.labels?.app === app);

export const servingPodsOf = (app) => podsOf(app).filter(isServing);

export const evictedPods = ({ evictions }) => evictions.map(({ pod }) => pod);

export const nameOf = ({ metadata }) => idOf(metadata);

export const holdApp = (app) => sandbox.cluster.kubelets.holdReady(({ metadata }) => metadata.labels?.app === app);

export const holdDaemons = () => sandbox.cluster.kubelets.holdReady(isDaemon);

export const taintKeysOf = (name) => (sandbox.cluster.nodes.get({ name }).spec.taints ?? []).map(({ key }) => key);

/** Ends a running pod as its own containers would. */
export const finish = (pod) =>
  sandbox.cluster.api.patchStatus("Pod", pod, { phase: "Succeeded", conditions: [{ type: "Ready", status: "False" }] });

/** Resolves once the budget's status reflects the change. */
export async function changeBudget(name, spec) {
  const { api } = sandbox.cluster;
  const { metadata } = await api.patch("PodDisruptionBudget", inDefault(name), { spec });
  await until(`budget ${name} to be counted again`, async () => {
    const { status } = await api.get("PodDisruptionBudget", metadata);
    return status.observedGeneration === metadata.generation;
  });
}
