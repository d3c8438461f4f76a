/** How each service is found in the catalog. */
import type { ServiceKind } from "./http/endpoints.ts";

export const CINDER: ServiceKind = {
  name: "Cinder",
  types: ["block-storage", "volumev3", "block-store", "volume"],
  versionPath: "/v3/%(project_id)s",
};
export const GLANCE: ServiceKind = { name: "Glance", types: ["image"], versionPath: "/v2" };
export const HEAT: ServiceKind = { name: "Heat", types: ["orchestration"], versionPath: "/v1/%(project_id)s" };
export const MAGNUM: ServiceKind = {
  name: "Magnum",
  types: ["container-infra", "container-infrastructure-management", "container-infrastructure"],
  versionPath: "/v1",
};
export const NEUTRON: ServiceKind = { name: "Neutron", types: ["network"], versionPath: "/v2.0" };
export const NOVA: ServiceKind = { name: "Nova", types: ["compute"], versionPath: "/v2.1", legacyVersionPath: "/v2" };
export const OCTAVIA: ServiceKind = {
  name: "Octavia",
  types: ["load-balancer"],
  versionPath: "/v2",
  // Until release 16, the default policy asked for roles of Octavia's own.
  // https://opendev.org/openstack/octavia/commit/22929f654
  roles: "the member role, and before OpenStack 2025.1 also load-balancer_member (load-balancer_observer to plan),",
};
