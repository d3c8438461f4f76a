/** What the conformance suite needs of a cloud, real or simulated. The cloud has one compute host, in the zone "nova". */
import type { FlavorOptions, ImageOptions, Quota } from "../sandbox/cloud/index.ts";
import type { BalancerOptions } from "../sandbox/routers/balancer.ts";

export interface ImageRequest extends Pick<
  ImageOptions,
  "name" | "hidden" | "visibility" | "minDiskGiB" | "minRamMiB" | "properties"
> {
  /** It belongs to another project than the member's. */
  readonly foreign?: boolean;
  /** It has no data yet. */
  readonly queued?: boolean;
}

/** Ends what it was returned for. */
export type Undo = () => unknown;

/** What only an operator can do, and the set-up for which the product makes no call. Each `add` returns an id. */
export interface Operator {
  addFlavor(flavor: Required<Pick<FlavorOptions, "name" | "vcpus" | "ramMiB" | "diskGiB">>): Promise<string>;
  deleteFlavor(id: string): Promise<unknown>;
  addImage(image: ImageRequest): Promise<string>;
  /** It belongs to the member, and has one subnet. */
  addNetwork(name: string, options: { portSecurity: boolean }): Promise<string>;
  addSecurityGroup(name: string): Promise<string>;
  addBalancer(balancer: BalancerOptions): Promise<string>;
  /** Locks a server as an administrator. */
  lockServer(id: string): Promise<Undo>;
  setQuota(quota: Omit<Quota, "unifiedLimits">): Promise<Undo>;
  /** Keeps each server in the middle of its task, such as building or stopping. */
  pauseHypervisor(): Undo;
  /** Keeps a load balancer in the middle of a change. */
  pauseBalancer(id: string): Promise<Undo>;
}

export interface ConformanceCloud {
  /** Logs in as an ordinary member. */
  readonly env: Readonly<Record<string, string>>;
  readonly operator: Operator;
}
