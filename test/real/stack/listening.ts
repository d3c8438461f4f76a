import { once } from "node:events";
import { connect } from "node:net";
import type { Daemon } from "../../sandbox/daemon.ts";
import { until } from "../../sandbox/until.ts";

const START_TIMEOUT_MS = 300_000;

async function accepts(host: string, port: number): Promise<boolean> {
  const socket = connect(port, host);
  return once(socket, "connect")
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}

/** Fails with the daemon's log if it exits first. */
export async function untilListening(daemon: Daemon, host: string, port: number): Promise<void> {
  await until(`a server on port ${port}`, () => Promise.race([daemon.crashed, accepts(host, port)]), START_TIMEOUT_MS);
}
