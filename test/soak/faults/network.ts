/** Faults between the product and the API server or the cloud. */
import { setTimeout as delay } from "node:timers/promises";
import { until } from "../../sandbox/until.ts";
import { type Call, isWatch, isWrite } from "../proxy.ts";
import { draw } from "../draw.ts";
import type { SoakEnvironment } from "../environment.ts";
import { demand, type Fault, withoutEvictions } from "./fault.ts";

/** The watches open after the Lease is taken, so there are none to break at that point. */
const WHILE_WATCHING = ["boot", "proof", "canary", "drain", "rollback", "removal"] as const;
const REFUSED_IN_A_ROW = 6;
const REFUSED_BY_CHANCE = 20;
const TOKEN_SECONDS = 4;

const sideOf = ({ service }: Call): "kubernetes" | "cloud" => (service === "kubernetes" ? service : "cloud");

const apiRestart: Fault = {
  name: "api-restart",
  // The referee could miss an eviction that came before its own watches were back.
  strike: ({ environment }) =>
    withoutEvictions(environment, async () => {
      const { cluster } = environment.sandbox;
      const catchUp = (): Promise<unknown> => Promise.all([cluster.pods.catchUp(), cluster.nodes.catchUp()]);
      let unanswered = 0;
      environment.proxies.onUnanswered = () => unanswered++;
      await Promise.all([catchUp(), until("the runner's watches", () => environment.proxies.watches.size > 0)]);
      await cluster.restartApiServer();
      await catchUp();
      demand(unanswered > 0, "No request met the restart.");
      return `${unanswered} requests and watches were cut off`;
    }),
};

const expiredWatches: Fault = {
  name: "expired-watches",
  lasts: true,
  points: WHILE_WATCHING,
  async strike({ environment: { proxies }, over }) {
    const rewound = new Set<string>();
    let expired = 0;
    proxies.apply((call) => {
      const [resource = ""] = call.path.split("?");
      if (!isWatch(call) || rewound.has(resource)) return {};
      rewound.add(resource);
      // The real API server answers a watch from such an old revision with "expired".
      const path = call.path.replace(/resourceVersion=\d+/, "resourceVersion=1");
      return { path, onData: (chunk) => (expired += Number(chunk.includes('"code":410'))) };
    });
    for (const watch of proxies.watches) watch.end();
    await over;
    demand(expired > 0, "No watch expired.");
    return `${expired} watches got 410`;
  },
};

const stalledWatches: Fault = {
  name: "stalled-watches",
  lasts: true,
  points: WHILE_WATCHING,
  slow: true,
  async strike({ environment: { proxies }, over }) {
    const stalled = proxies.watches.size;
    let withheld = 0;
    for (const watch of proxies.watches) watch.stall(() => withheld++);
    await over;
    demand(withheld > 0, "No event was withheld.");
    return `${stalled} watches went silent for good, with ${withheld} chunks of events withheld`;
  },
};

/** Each side refuses several requests in a row, and then one in three for a while. */
const refusing = (name: string, statuses: readonly number[]): Fault => ({
  name,
  lasts: true,
  async strike({ environment, plan, over }) {
    const seen = { kubernetes: 0, cloud: 0 };
    const refused = { kubernetes: 0, cloud: 0 };
    environment.proxies.apply((call) => {
      const side = sideOf(call);
      const late = seen[side]++ - REFUSED_IN_A_ROW;
      if (late >= REFUSED_BY_CHANCE || (late >= 0 && draw(plan.seed, side, late) > 1 / 3)) return {};
      return { refuse: statuses[refused[side]++ % statuses.length] };
    });
    await over;
    demand(refused.kubernetes > 0 && refused.cloud > 0, "One side refused nothing.");
    return `Kubernetes refused ${refused.kubernetes} requests, and the cloud ${refused.cloud}`;
  },
});

const lostReplies: Fault = {
  name: "lost-replies",
  lasts: true,
  async strike({ environment, over }) {
    const written = new Set<string>();
    const lost = { kubernetes: 0, cloud: 0 };
    environment.proxies.apply((call) => {
      const target = `${call.method} ${call.path}`;
      if (!isWrite(call) || written.has(target)) return {};
      written.add(target);
      return { loseReply: true, onReply: (status) => (lost[sideOf(call)] += Number(status < 300)) };
    });
    await over;
    demand(lost.kubernetes + lost.cloud > 0, "No reply was lost.");
    return `${lost.kubernetes} writes to Kubernetes and ${lost.cloud} to the cloud took effect with no reply`;
  },
};

/** If the product knew the true expiry, it would renew its token in time and never be refused. */
const hideExpiry = (body: string): string => body.replace(/"expires_at": ?"\d{4}/, '"expires_at": "2999');

const restoreTokenLifetime = ({ sandbox }: SoakEnvironment): Promise<void> => sandbox.cloud.setTokenLifetime(3600);

const expiredTokens: Fault = {
  name: "expired-tokens",
  lasts: true,
  async prepare({ environment: { sandbox, proxies } }) {
    await sandbox.cloud.setTokenLifetime(TOKEN_SECONDS);
    proxies.apply(({ service }) => (service === "identity" ? { editReply: hideExpiry } : {}));
    return {};
  },
  cleanUp: restoreTokenLifetime,
  async strike({ environment, over }) {
    let refused = 0;
    let expired: Promise<unknown> | undefined;
    environment.proxies.apply(async (call) => {
      if (call.service === "identity" || sideOf(call) === "kubernetes") return {};
      // The first such call carries a short-lived token, and is held until that token has expired.
      await (expired ??= Promise.all([restoreTokenLifetime(environment), delay((TOKEN_SECONDS + 1) * 1000)]));
      return { onReply: (status) => (refused += Number(status === 401)) };
    });
    await over;
    demand(refused > 0, "No token was refused.");
    return `${refused} requests got 401 for an expired token`;
  },
};

export const NETWORK_FAULTS = [
  apiRestart,
  expiredWatches,
  stalledWatches,
  refusing("replies-429", [429]),
  refusing("replies-5xx", [503, 500, 502, 504]),
  lostReplies,
  expiredTokens,
];
