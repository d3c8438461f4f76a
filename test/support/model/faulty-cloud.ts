import type { CloudView } from "../../../src/engine/model/cloud.ts";
import type { Node } from "../../../src/engine/model/cluster.ts";
import { Cloud, type CloudBehaviour, type GroupRecord } from "../../../src/engine/simulation/cloud.ts";

export interface FaultyCloudBehaviour extends CloudBehaviour {
  /** A server shows as a member of its group only once its Node is seen. */
  hidesUnregistered?: boolean;
  /** A deleted group loses its servers, but stays "deleting". */
  deletionsLinger?: boolean;
}

/** Simulates a driver that lists servers late, or never finishes deleting a group. */
export class FaultyCloud extends Cloud {
  declare readonly traits: FaultyCloudBehaviour;

  override observe(nodes: readonly Node[]): CloudView {
    const view = super.observe(nodes);
    if (!this.traits.hidesUnregistered) return view;
    const seen = new Set(nodes.map(({ serverId }) => serverId));
    const groups = [...view.groups].map(
      ([name, group]) => [name, { ...group, members: group.members.filter(({ id }) => seen.has(id)) }] as const,
    );
    return { ...view, groups: new Map(groups) };
  }

  protected override dropIfEmpty(record: GroupRecord): void {
    if (!this.traits.deletionsLinger) super.dropIfEmpty(record);
  }
}
