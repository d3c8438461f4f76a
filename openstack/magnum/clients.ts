import type { Cinder } from "../cinder.ts";
import type { Glance } from "../glance.ts";
import type { Heat } from "../heat.ts";
import type { Nova } from "../nova.ts";
import type { Magnum } from "./api.ts";

export interface Clients {
  readonly magnum: Magnum;
  readonly nova: Nova;
  readonly glance: Glance;
  readonly cinder: Cinder;
  readonly heat: Heat;
  readonly signal: AbortSignal;
}
