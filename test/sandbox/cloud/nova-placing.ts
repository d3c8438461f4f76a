/** Nova's key pairs, server groups and availability zones. */
import { z } from "zod";
import { ACCOUNTS } from "./accounts.ts";
import { type Compute, POLICIES, type ServerGroup } from "./compute.ts";
import { ok, parseBody, Refusal, type Request, type Routes } from "./http.ts";
import type { View } from "./nova-views.ts";

const name = z.string().min(1).max(255);

export function keyPairRoutes(request: Request, view: View, { keyPairs }: Compute): Routes {
  const render = (key: string): object => {
    if (!keyPairs.has(key)) throw new Refusal(404, `Keypair ${key} not found for user ${ACCOUNTS.member.username}`);
    return { keypair: { name: key, public_key: keyPairs.get(key), ...(view.minor >= 2 && { type: "ssh" }) } };
  };
  return {
    "GET /v2.1/os-keypairs": () => ok({ keypairs: [...keyPairs.keys()].map(render) }),
    "GET /v2.1/os-keypairs/*": (key) => ok(render(key)),
    "POST /v2.1/os-keypairs": () => {
      const { keypair } = parseBody(request, z.object({ keypair: z.object({ name, public_key: z.string() }) }));
      if (keyPairs.has(keypair.name)) throw new Refusal(409, `Key pair '${keypair.name}' already exists.`);
      keyPairs.set(keypair.name, keypair.public_key);
      return { status: view.minor >= 2 ? 201 : 200, body: render(keypair.name) };
    },
  };
}

export function serverGroupRoutes(request: Request, view: View, compute: Compute): Routes {
  const render = ({ policy, ...group }: ServerGroup): object => ({
    ...group,
    members: compute.membersOf(group.id).map(({ id }) => id),
    ...(view.minor >= 13 && { project_id: ACCOUNTS.member.projectId }),
    ...(view.minor >= 64 ? { policy, rules: {} } : { policies: [policy], metadata: {} }),
  });
  const find = (id: string): ServerGroup => {
    const group = compute.serverGroups.get(id);
    if (!group) throw new Refusal(404, `Instance group ${id} could not be found.`);
    return group;
  };
  const policy = z.enum(POLICIES).refine((given) => view.minor >= 15 || !given.startsWith("soft"));
  const older = z.strictObject({ name, policies: z.tuple([policy]) });
  const schema =
    view.minor >= 64
      ? z.strictObject({ name, policy })
      : older.transform((group) => ({ name: group.name, policy: group.policies[0] }));
  return {
    "GET /v2.1/os-server-groups": () => ok({ server_groups: [...compute.serverGroups.values()].map(render) }),
    "GET /v2.1/os-server-groups/*": (id) => ok({ server_group: render(find(id)) }),
    "POST /v2.1/os-server-groups": () => {
      const wanted = parseBody(request, z.object({ server_group: schema })).server_group;
      return ok({ server_group: render(find(compute.createServerGroup(wanted.name, wanted.policy))) });
    },
    "DELETE /v2.1/os-server-groups/*": (id) => {
      compute.serverGroups.delete(find(id).id);
      return { status: 204 };
    },
  };
}

export const zoneRoutes = ({ zones }: Compute): Routes => ({
  "GET /v2.1/os-availability-zone": () =>
    ok({ availabilityZoneInfo: zones.map((zoneName) => ({ zoneName, zoneState: { available: true }, hosts: null })) }),
  "GET /v2.1/os-availability-zone/detail": () => {
    throw new Refusal(403, "Policy doesn't allow os_compute_api:os-availability-zone:detail to be performed.");
  },
});
