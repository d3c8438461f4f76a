import type { Cinder } from "../../clients/openstack/cinder.ts";
import type { Glance } from "../../clients/openstack/glance.ts";
import type { Heat } from "../../clients/openstack/heat.ts";
import type { Neutron } from "../../clients/openstack/neutron.ts";
import type { Nova } from "../../clients/openstack/nova.ts";
import type { Magnum } from "../../clients/openstack/magnum/api.ts";

export interface MagnumClients {
  readonly magnum: Magnum;
  readonly nova: Nova;
  readonly glance: Glance;
  readonly cinder: Cinder;
  readonly neutron: Neutron;
  readonly heat: Heat;
  readonly signal: AbortSignal;
}
