import type { Sandbox } from "../../sandbox/index.ts";
import type { ProxiedAccess } from "../access.ts";
import type { OpenFrontEnd } from "../front-ends.ts";
import type { Point } from "../round-settings.ts";
import type { Proxies } from "../proxy.ts";

export const TIMING = { bootMs: 200, removeMs: 100, podStartMs: 100, podStopMs: 50, detachMs: 50 };

export interface SiteContext {
  readonly sandbox: Sandbox;
  readonly proxies: Proxies;
  readonly access: ProxiedAccess;
}

/** A cluster that is ready to be adopted. */
export interface Site {
  readonly cluster: string;
  readonly imageId: string;
  /** Each pool's keys, apart from its image, its flavor and the round's settings. One is named "workers". */
  readonly pools: Readonly<Record<string, { readonly size: number; readonly [key: string]: unknown }>>;
  /** More variables for the front end, through the proxies or around them. */
  readonly env?: (isProxied: boolean) => NodeJS.ProcessEnv;
  /** Makes the next server go to ERROR, where Nova's and Magnum's own switch does not. */
  readonly failNextServer?: () => void;
  readonly beginRound?: () => Promise<void>;
  /** Lists what is wrong after a round that the referee cannot see. `broken` is the image that was rolled back. */
  readonly findings?: (broken: string | undefined) => Promise<string[]>;
  /** What other processes than the front end have printed in this round. */
  readonly log?: () => string;
  readonly stop?: () => Promise<void> | void;
}

/** One kind of cluster, rolled through one front end. */
export interface Setup {
  readonly name: string;
  readonly frontEnd: OpenFrontEnd;
  readonly build: (context: SiteContext) => Promise<Site>;
  /** The faults that cannot happen here. */
  readonly spared?: readonly string[];
  readonly neverReached?: readonly Point[];
  /** The one way in which its pools can roll, if the schedule may not choose. */
  readonly pace?: "inPlace" | "oneByOne";
  /** The rollout runs in the cluster, and outlives the front end. */
  readonly hasAgent?: boolean;
}
