import type { Adapters, Place } from "./adapters.ts";
import { Survey } from "./cluster-reader.ts";

interface Entry {
  readonly survey: Survey;
  users: number;
  cancelExpiry?: () => void;
}

const keyOf = ({ access: { cloud, region, kubeconfig, context }, env, cwd }: Place): string =>
  JSON.stringify([cloud, region, kubeconfig, context, cwd, env]);

/** A survey that is shared with nobody, and closed afterwards. */
export async function withSurvey<T>(
  adapters: Adapters,
  place: Place,
  signal: AbortSignal,
  look: (survey: Survey) => Promise<T>,
): Promise<T> {
  const survey = new Survey(adapters, place, signal);
  try {
    return await look(survey);
  } finally {
    await survey.close();
  }
}

/** Shares a survey among requests with the same credentials that overlap, or follow within `lingerMs`. */
export class Surveys {
  readonly #adapters: Adapters;
  readonly #signal: AbortSignal;
  readonly #lingerMs: number;
  readonly #entries = new Map<string, Entry>();

  constructor(adapters: Adapters, signal: AbortSignal, lingerMs: number) {
    this.#adapters = adapters;
    this.#signal = signal;
    this.#lingerMs = lingerMs;
  }

  async use<T>(place: Place, work: (survey: Survey) => Promise<T>): Promise<T> {
    const key = keyOf(place);
    const entry = this.#entries.get(key) ?? { survey: new Survey(this.#adapters, place, this.#signal), users: 0 };
    this.#entries.set(key, entry);
    entry.cancelExpiry?.();
    entry.users++;
    try {
      return await work(entry.survey);
    } finally {
      if (--entry.users === 0) this.#release(key, entry);
    }
  }

  /** What was read is out of date: the next request looks afresh. */
  expire(): void {
    for (const [key, entry] of this.#entries) this.#drop(key, entry);
  }

  #release(key: string, entry: Entry): void {
    if (this.#lingerMs === 0 || this.#entries.get(key) !== entry) this.#drop(key, entry);
    else entry.cancelExpiry = this.#adapters.clock.after(this.#lingerMs, () => this.#drop(key, entry));
  }

  #drop(key: string, entry: Entry): void {
    if (this.#entries.get(key) === entry) this.#entries.delete(key);
    entry.cancelExpiry?.();
    if (entry.users === 0) void entry.survey.close();
  }
}
