/** The hooks in a stack's environment. */
import type { Fields } from "../../clients/openstack/heat-schemas.ts";
import { STACK_HOOKS } from "./pauses.ts";
import { mapOf } from "./template.ts";

export const MAGNUM_SERVER_PATHS = [
  "kube_minions/*/kube-minion",
  "kube_minions/*/kube-minion-bfv",
  "kube_masters/*/kube-master",
  "kube_masters/*/kube-master-bfv",
];

const isOurs = (hook: unknown): boolean => STACK_HOOKS.some((ours) => ours === hook);

function withHooks(tree: Fields, [name, ...rest]: readonly string[], hooks: readonly unknown[]): Fields {
  return name === undefined ? { ...tree, hooks } : { ...tree, [name]: withHooks(mapOf(tree[name]), rest, hooks) };
}

/** What to merge into the environment to put our hooks on these paths, or take them off. Other hooks stay. */
export function hookPatch(
  environment: Fields,
  paths: readonly string[],
  action: "install" | "remove",
): Fields | undefined {
  const present = mapOf(mapOf(environment.resource_registry).resources);
  let resources: Fields | undefined;
  for (const names of paths.map((path) => path.split("/"))) {
    const hooks = [names.reduce((tree, name) => mapOf(tree[name]), present).hooks ?? []].flat();
    const isDone = action === "install" ? STACK_HOOKS.every((hook) => hooks.includes(hook)) : !hooks.some(isOurs);
    const wanted = [...hooks.filter((hook) => !isOurs(hook)), ...(action === "install" ? STACK_HOOKS : [])];
    if (!isDone) resources = withHooks(resources ?? {}, names, wanted);
  }
  return resources && { resource_registry: { resources } };
}

export const hasHooks = (environment: Fields): boolean =>
  STACK_HOOKS.every((hook) => JSON.stringify(environment.resource_registry ?? {}).includes(`"${hook}"`));

/** Only the first segment of the path is checked, because a group may have no member yet. */
export function matchesFirstSegment(path: string, resource: string): boolean {
  const [first = ""] = path.split("/");
  const pattern = first
    .replace(/[.+^${}()|\\[\]]/g, "\\$&")
    .replaceAll("*", ".*")
    .replaceAll("?", ".");
  return first.includes("[") || new RegExp(`^${pattern}$`).test(resource);
}
