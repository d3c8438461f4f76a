import { isDeepStrictEqual } from "node:util";
import type { Outcome } from "../../../engine/goal.ts";
import type { ControlPort, ControlCommand, EventRecorder } from "../../../engine/ports.ts";
import type { KubeClient } from "../http/client.ts";
import { isForbidden } from "../http/errors.ts";
import { Informer, WATCH_TIMING } from "../watch/informer.ts";
import { COMMANDS_CONFIG_MAP, parseCommands, readCommands, removeCommand } from "./commands.ts";

const POLL_MS = 5000;

type CommandsByPool = ReadonlyMap<string, ControlCommand>;

/** Delivers pause, resume and abort commands to a runner, and removes each once its pool has finished. */
export class CommandWatcher implements ControlPort, EventRecorder {
  readonly #api: KubeClient;
  readonly #pollMs: number;
  #commands: CommandsByPool = new Map();

  constructor(api: KubeClient, pollMs = POLL_MS) {
    this.#api = api;
    this.#pollMs = pollMs;
  }

  async watch(onChange: (commands: CommandsByPool) => void): Promise<void> {
    const report = (commands: CommandsByPool): void => {
      if (isDeepStrictEqual(commands, this.#commands)) return;
      this.#commands = commands;
      onChange(commands);
    };
    onChange(this.#commands);
    const informer = new Informer(this.#api, {
      resource: "configmaps",
      only: COMMANDS_CONFIG_MAP,
      transform: parseCommands,
      timing: WATCH_TIMING,
      onChange: (commands, removed) => report(removed ? new Map() : commands),
      onHealth: () => undefined,
    });
    try {
      await informer.start(this.#api.signal);
    } catch {
      this.#api.signal.throwIfAborted();
      // A command that was stored between two runs must be known before the first decision.
      await readCommands(this.#api).then(report, () => undefined);
      this.#poll(report).catch(() => undefined);
    }
  }

  async onOutcome(pool: string, { kind }: Outcome): Promise<undefined> {
    // The command is for the run that goes on with the rollout.
    if (kind === "held" || kind === "refused") return;
    // A failure is harmless, because a command that stays behind names an operation that is over.
    if (this.#commands.has(pool)) await removeCommand(this.#api, pool).catch(() => undefined);
  }

  /**
   * Polls for a runner that may read the ConfigMap but not watch it. It ends on abort, or if reads are forbidden too.
   */
  async #poll(report: (commands: CommandsByPool) => void): Promise<void> {
    for (;;) {
      await this.#api.sleep(this.#pollMs);
      try {
        report(await readCommands(this.#api));
      } catch (error) {
        if (isForbidden(error)) return;
      }
    }
  }
}
