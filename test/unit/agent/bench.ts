/** Both sides of the channel, with the metadata, the ledger and the engine in memory. */
import { newKeyPair } from "../../../src/clients/mailbox/encryption.ts";
import { Mailbox } from "../../../src/clients/mailbox/mailbox.ts";
import { reportSlot } from "../../../src/clients/mailbox/messages.ts";
import { AgentRequestTracker } from "../../../src/service/agent-client/request-tracker.ts";
import { MailboxClient } from "../../../src/service/agent-client/mailbox-client.ts";
import { Health } from "../../../src/agent/controller/endpoints.ts";
import { AgentChannel } from "../../../src/agent/controller/channel.ts";
import { LeaderLoop } from "../../../src/agent/controller/leader-loop.ts";
import { parseAgentSpec } from "../../../src/agent/spec.ts";
import { waitingProgress } from "../../../src/engine/decide/progress.ts";
import { RolloutError } from "../../../src/lib/errors.ts";
import { until } from "../../sandbox/until.ts";

export const OWNER = { id: "one", name: "workers", scope: "org/project/prod" };
const HOOKS = { preDrain: [{ run: ["./own.sh"] }] };
const MASTER = { "node-role.kubernetes.io/control-plane": "" };
const NO_METRICS = new Proxy({}, { get: () => () => undefined });

export const settingsOf = (image, rest = {}) => ({ image, flavor: "m1.large", size: 2, ...rest });

export class Bench {
  servers = new Map([
    ["master-0", {}],
    ["master-1", {}],
  ]);
  /** Returns true for a write that Nova accepts and then loses. */
  loses: (keys: string[]) => boolean = () => false;
  keys = newKeyPair();
  ledger;
  isLedgerDown = false;
  journal;
  /** If this is false, a cancelled call stays open until the test rejects it. */
  cancelsAtOnce = true;
  /** Every call of the engine. */
  runs = [];
  commands = [];
  /** Added to the time that Pulumi's side sees. */
  skewMs = 0;
  #agent;
  #closing = new AbortController();

  store = {
    servers: async () => [...this.servers].map(([id, metadata]) => ({ id, name: id, metadata: { ...metadata } })),
    read: async (id) => (this.servers.has(id) ? { ...this.servers.get(id) } : undefined),
    merge: async (id, items) =>
      void (this.loses(Object.keys(items)) || Object.assign(this.servers.get(id) ?? {}, items)),
    remove: async (id, key) => void Reflect.deleteProperty(this.servers.get(id) ?? {}, key),
  };
  mailbox = new Mailbox(this.store, "cluster");

  async start(pools = { workers: { hooks: HOOKS }, plane: {} }) {
    const config = parseAgentSpec({ cluster: "prod", pools });
    const log = () => undefined;
    const channel = new AgentChannel({
      ...{ server: undefined, log, keys: this.keys, open: async () => new Mailbox(this.store, "cluster") },
      listNodes: async () => [...this.servers.keys()].map((serverId) => ({ serverId, labels: MASTER })),
      heartbeat: { release: "1.2.3", identity: "pod", pools: Object.keys(pools), pollMs: 2 },
    });
    const stopping = new AbortController();
    const parts = {
      ...{
        config,
        channel,
        log,
        connectionConfig: { access: config.access, env: {}, cwd: "/" },
        release: "1.2.3",
        intervalMs: 2,
      },
      ...{ lease: { state: () => "held" }, metrics: NO_METRICS, health: new Health() },
      store: {
        read: async () => this.ledger,
        write: async (text) => {
          if (this.isLedgerDown) throw new RolloutError("KubernetesUnreachable", "No contact.", { transient: true });
          this.ledger = text;
        },
      },
      inspector: this.#engine(),
      connect: () => this.#engine(),
      sendCommand: async (command) => (this.commands.push(command), []),
    };
    this.#agent = { stopping, done: new LeaderLoop(parts, stopping.signal).run() };
    await until("the heartbeat", () => this.mailbox.read());
  }

  /** Resolves when the leader loop ends. */
  get leaderLoop() {
    return this.#agent.done;
  }

  async stop() {
    this.#agent?.stopping.abort();
    await this.#agent?.done;
  }

  close() {
    this.#closing.abort();
    return this.stop();
  }

  /** What one `pulumi up` does. */
  ask(image, { pool = "workers", ...rest } = {}) {
    const said = [];
    const clock = {
      now: () => Date.now() + this.skewMs,
      after: (_, callback) =>
        (
          (timer) => () =>
            clearTimeout(timer)
        )(setTimeout(callback, 2)),
    };
    const client = new MailboxClient(new Mailbox(this.store, "cluster"), clock, this.#closing.signal);
    const options = {
      cluster: "prod",
      pool,
      action: "apply",
      owner: OWNER,
      followers: [],
      wait: true,
      timeout: 600_000,
    };
    const observer = { progress: ({ phase }) => said.push(phase), notice: (_, text) => said.push(text) };
    const outcome = new AgentRequestTracker(
      { ...options, settings: settingsOf(image), ...rest },
      client,
      observer,
    ).run();
    outcome.catch(() => undefined);
    return Object.assign(outcome, { said });
  }

  /** The engine's nth call, once it has come. */
  run(nth) {
    return until(`run ${nth}`, () => this.runs[nth - 1]);
  }

  /** The same, once it has passed the preflight checks. */
  async begin(nth) {
    const run = await this.run(nth);
    run.observer.progress({ ...waitingProgress("Draining", ""), phase: "draining", waitingFor: [], waitReasons: [] });
    return run;
  }

  async report(pool = "workers") {
    return (await this.mailbox.read())?.get(reportSlot(pool));
  }

  /** Resolves once the agent has read the mailbox several more times. */
  async settle() {
    const { read } = this.store;
    let reads = 0;
    this.store.read = (id) => (reads++, read(id));
    await until("some turns", () => reads > 10);
    this.store.read = read;
  }

  #engine() {
    const open = [];
    const call = (action) => (request, observer, signal) => {
      const { promise, resolve, reject } = Promise.withResolvers();
      const end = (kind, rest = {}) => resolve({ kind, journal: this.journal, nodes: ["node-0"], ...rest });
      const run = { action, request, observer, signal, end, reject, isInterrupted: false };
      this.runs.push(run);
      open.push(run);
      signal.addEventListener(
        "abort",
        () => this.cancelsAtOnce && reject(new RolloutError("Interrupted", "cancelled")),
      );
      return promise;
    };
    return {
      inspectPool: async () => ({
        fieldErrors: [],
        journal: this.journal,
        nodes: ["node-0"],
        drift: [],
        upToDate: true,
      }),
      applyPool: call("apply"),
      deletePool: call("delete"),
      shutdown: async () => {
        for (const run of open) {
          run.isInterrupted = true;
          run.reject(new RolloutError("KubernetesUnreachable", "interrupted"));
        }
      },
    };
  }
}
