/** The autoscaler's `--nodes=min:max:group` flags, wherever a container's command or arguments have them. */
import type { RawContainer } from "../api-types.ts";

export interface NodeFlag {
  /** "min:max" as written, which may refer to variables. */
  readonly bounds: string;
  readonly group: string;
}

/** Magnum's autoscaler exits if it is given no groups, so the last flag gives way to a role that no group has. */
const NO_GROUPS_FLAG = "--node-group-auto-discovery=magnum:role=node-rollout-none";
const FLAG = new RegExp(
  String.raw`(?<=^|\s)(?:(["']?)--?nodes[=\s]+(["']?)([^\s:"']+:[^\s:"']+):([^\s"';]+)\2\1|${NO_GROUPS_FLAG})`,
  "g",
);

/** With each flag and its value as one argument. */
const joinFlagValues = (list: readonly string[]): string[] =>
  list.flatMap((argument, index) => {
    if (/^--?nodes$/.test(list[index - 1] ?? "")) return [];
    return /^--?nodes$/.test(argument) ? `--nodes=${list[index + 1] ?? ""}` : argument;
  });

const matchesIn = ({ command = [], args = [] }: RawContainer): RegExpExecArray[] =>
  [...joinFlagValues(command), ...joinFlagValues(args)].flatMap((argument) => [...argument.matchAll(FLAG)]);

/** Undefined if it names no groups because it discovers them by role. */
export function nodeFlagsOf(container: RawContainer): NodeFlag[] | undefined {
  const matches = matchesIn(container);
  if (matches.length === 0) return undefined;
  return matches.flatMap(([, , , bounds, group]) => (bounds && group ? { bounds, group } : []));
}

/** Puts these flags where the first one stood, and drops the rest. */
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
