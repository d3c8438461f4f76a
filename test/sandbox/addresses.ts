import { createServer } from "node:net";

const BLOCKS = { first: 100, last: 254 };
const HOSTS = 250;

let block: number | undefined;
let issued = 0;

/** An abstract socket serves as a lock. It is freed when its process ends, and has the same scope as loopback. */
function claimBlock(): number {
  // Other systems can bind only 127.0.0.1, so there is no range to reserve.
  if (process.platform !== "linux") return BLOCKS.first;
  for (let candidate = BLOCKS.first; candidate <= BLOCKS.last; candidate++) {
    const lock = createServer().on("error", () => undefined);
    if (lock.listen(`\0sandbox-addresses-${candidate}`).unref().listening) return candidate;
  }
  throw new Error("Every block of loopback addresses is held by another sandbox.");
}

/** The loopback range that this process has to itself. */
export function addressRange(): string {
  return `127.${(block ??= claimBlock())}.0.0/16`;
}

/** A loopback address that no other server has, in this sandbox or in one beside it. */
export function nextAddress(): string {
  const ordinal = issued++;
  return addressRange().replace("0.0/16", `${Math.floor(ordinal / HOSTS) % 256}.${(ordinal % HOSTS) + 2}`);
}
