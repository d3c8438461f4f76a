/** Reads and rewrites the autoscaler's `--nodes=min:max:group` flags in a container's command or arguments. */
import type { RawContainer } from "../api-types.ts";

export interface NodeFlag {
  /** This is "min:max" as it is written, so it may refer to variables. */
  readonly bounds: string;
  readonly group: string;
}

/**
 * Magnum's autoscaler exits if it is given no groups, so the last flag is replaced by discovery of a role that no group
 * has.
 * https://github.com/kubernetes/autoscaler/blob/master/cluster-autoscaler/cloudprovider/magnum/magnum_cloud_provider.go
 */
const NO_GROUPS_FLAG = "--node-group-auto-discovery=magnum:role=node-rollout-none";
const FLAG = new RegExp(
  String.raw`(?<=^|\s)(?:(["']?)--?nodes[=\s]+(["']?)([^\s:"']+:[^\s:"']+):([^\s"';]+)\2\1|${NO_GROUPS_FLAG})`,
  "g",
);

/** Joins `--nodes` and a separate value into one argument, so that ["--nodes", "1:3:a"] becomes ["--nodes=1:3:a"]. */
const joinFlagValues = (list: readonly string[]): string[] =>
  list.flatMap((argument, index) => {
    if (/^--?nodes$/.test(list[index - 1] ?? "")) return [];
    return /^--?nodes$/.test(argument) ? `--nodes=${list[index + 1] ?? ""}` : argument;
  });

const matchesIn = ({ command = [], args = [] }: RawContainer): RegExpExecArray[] =>
  [...joinFlagValues(command), ...joinFlagValues(args)].flatMap((argument) => [...argument.matchAll(FLAG)]);

/** Returns undefined if the autoscaler names no groups, which means that it discovers them by role. */
export function nodeFlagsOf(container: RawContainer): NodeFlag[] | undefined {
  const matches = matchesIn(container);
  if (matches.length === 0) return undefined;
  return matches.flatMap(([, , , bounds, group]) => (bounds && group ? { bounds, group } : []));
}

/** Replaces the first `--nodes` flag with `flags`, and removes the other ones. */
export function withNodeFlags(container: RawContainer, flags: readonly NodeFlag[]): RawContainer {
  const pending = flags.length > 0 ? flags.map(({ bounds, group }) => `--nodes=${bounds}:${group}`) : [NO_GROUPS_FLAG];
  const rewrite = (list: readonly string[]): string[] =>
    joinFlagValues(list).flatMap((argument) =>
      argument.match(FLAG)?.[0] === argument
        ? pending.splice(0)
        : argument.replace(FLAG, () => pending.splice(0).join(" ")),
    );
  const { command, args } = container;
  return { ...container, ...(command && { command: rewrite(command) }), ...(args && { args: rewrite(args) }) };
}
