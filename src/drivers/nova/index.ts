/** Pools of plain Nova servers, in a Magnum cluster or in any other. */
import type { ParsedBasePool } from "../../config/schema/base-pool.ts";
import { DEFAULT_DRIVER_RULES } from "../../engine/model/driver-rules.ts";
import type { FieldError } from "../../lib/errors.ts";
import { parseStandaloneClusterId } from "../openstack/cluster-identity.ts";
import { IMAGE_AND_FLAVOR_KEYS, NOVA_DRIVER, serverIdOf } from "../openstack/conventions.ts";
import { changedKeys, EMPTY_TEMPLATE_FIELDS } from "../openstack/template.ts";
import type { DriverPlugin } from "../plugin.ts";
import { isMagnumNode } from "./adoption-checks.ts";
import { recordedScopes } from "./pool.ts";
import { type NovaKeys, type NovaPoolSpec, novaAgentSchema, novaSchema } from "./schema.ts";
import { novaPoolScopeOf } from "./stored-settings.ts";
import { buildNovaTemplate, changedNovaSecrets } from "./template.ts";
import { novaConfigOf } from "./recorded-settings.ts";

const keys = {
  nova: novaSchema.optional().meta({ description: "The pool is made of [plain Nova servers](configuration.md#nova)." }),
};

function crossKeyErrors({ adopt, controlPlane, nova }: ParsedBasePool & NovaKeys): FieldError[] {
  const errors: FieldError[] = [];
  if (adopt !== undefined) {
    errors.push({ path: "adopt", message: "names a Magnum node group. A Nova pool adopts through nova.adopt." });
  }
  if (controlPlane && nova?.join) {
    errors.push({ path: "nova.join", message: "joins workers only. Join a control plane through nova.userData." });
  }
  return errors;
}

export const novaPlugin: DriverPlugin<typeof keys> = {
  name: NOVA_DRIVER,
  title: "Nova",
  manual: {
    show: "openstack server show",
    delete: "openstack server delete",
    removePool: 'servers with "openstack server delete"',
  },
  sharesClusters: true,
  config: {
    selector: "nova",
    keys,
    baseKeys: IMAGE_AND_FLAVOR_KEYS,
    secretPaths: [
      ["nova", "userData"],
      ["nova", "secrets"],
    ],
    agentKeys: { nova: novaAgentSchema.optional() },
    errors: (pool, selected) => (selected.name === NOVA_DRIVER ? crossKeyErrors(pool) : []),
  },
  rules: {
    ...DEFAULT_DRIVER_RULES,
    capabilities: { emptyGroups: false, autoscalerGroups: false, lateServers: true, imagePerServer: true },
    joinFailureHint: "the image or the user data, whose join token may have expired",
    emptyTemplateFields: EMPTY_TEMPLATE_FIELDS,
    changedKeys,
    zones: ({ nova }: NovaPoolSpec) => nova?.zones ?? [],
  },
  buildTemplate: buildNovaTemplate,
  configOf: novaConfigOf,
  changedSecrets: changedNovaSecrets,
  // The user data is part of the hash, and a partial config never has it.
  canHash: () => false,
  serverIdOf,
  ownsSettings: (settings) => novaPoolScopeOf(settings) !== undefined,
  ownsCluster: (reference, pools) =>
    parseStandaloneClusterId(reference) !== undefined ||
    recordedScopes(pools).some(({ cluster }) => cluster === reference),
  // If the nodes are Magnum's, a cluster name that Magnum does not know is a mistake.
  canImport: (nodes) => !nodes.some(isMagnumNode),
  connect: async (context) => new (await import("./session.ts")).NovaSession(context),
};
