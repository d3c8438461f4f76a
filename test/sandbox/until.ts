import { setTimeout as delay } from "node:timers/promises";

type Falsy = undefined | null | false;

/** Waits until `probe` returns something, and fails naming `what` if it never does. */
export async function until<T>(
  what: string,
  probe: () => T | Falsy | Promise<T | Falsy>,
  timeoutMs = 180_000,
): Promise<T> {
  const deadline = Date.now() + timeoutMs;
  for (;;) {
    const found = await probe();
    if (found !== undefined && found !== null && found !== false) return found;
    if (Date.now() > deadline) throw new Error(`Gave up after ${timeoutMs} ms waiting for ${what}.`);
    await delay(50);
  }
}

/** OpenStack keeps only whole seconds, so what is made after this wait has a later time than all before it. */
export async function untilNextSecond(): Promise<void> {
  const second = Math.floor(Date.now() / 1000);
  await until("the next second", () => Math.floor(Date.now() / 1000) > second);
}
