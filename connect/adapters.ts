import type { OpenStack } from "../openstack/index.ts";
import type { Goal, Observer, Outcome } from "../rollout/goal.ts";
import type {
  Clock,
  ClusterPort,
  ControlPort,
  HookPort,
  JournalPort,
  LockPort,
  Ports,
  Witness,
} from "../rollout/ports.ts";
import type { Access, Surroundings } from "./request.ts";

export interface Place extends Surroundings {
  readonly access: Access;
}

export interface Kubernetes {
  readonly cluster: ClusterPort;
  readonly journal: JournalPort;
  readonly lock: LockPort;
  readonly control?: ControlPort;
  readonly witnesses?: readonly Witness[];
  close(): Promise<void> | void;
}

export interface Loop {
  readonly accepting: boolean;
  readonly finished: Promise<void>;
  join(goal: Goal, observer: Observer): Promise<Outcome>;
}

/** What connect/ joins together. */
export interface Adapters {
  readonly clock: Clock;
  openStack(place: Place, signal: AbortSignal): Promise<OpenStack>;
  kubernetes(place: Place, signal: AbortSignal): Promise<Kubernetes>;
  hooks(place: Place, signal: AbortSignal): HookPort;
  loop(ports: Ports, options: { cluster: string; signal: AbortSignal }): Promise<Loop>;
}
