import type { FieldError } from "../../lib/errors.ts";
import type { Template } from "../journal.ts";
import type { Labels, Taint } from "./cluster.ts";

export interface Image {
  readonly id: string;
  readonly name: string;
  /** From the image's properties, where it declares one. */
  readonly kubernetesVersion: string | undefined;
  /** The digests of its bytes that the cloud has, each as `algorithm:value`. */
  readonly checksums?: readonly string[] | undefined;
}

export interface Flavor {
  readonly id: string;
  readonly name: string;
  readonly vcpus: number;
  readonly ramMiB: number;
}

/** A server that is known to belong to a group. */
export interface Member {
  /** The server's id, in lower case. */
  readonly id: string;
  readonly name: string;
  /** "off" only when the cloud confirms that nothing runs on it. */
  readonly status: "building" | "running" | "off" | "failed" | "deleting";
  /** What it really booted; undefined if the cloud does not tell. */
  readonly imageId: string | undefined;
  readonly fault: string | undefined;
  /** Its fixed addresses first. */
  readonly addresses?: readonly string[] | undefined;
  readonly zone?: string | undefined;
  /** The cloud refuses to delete, stop or rebuild a locked server. */
  readonly locked?: boolean | undefined;
}

export interface GroupCapabilities {
  readonly resize: boolean;
  /** A shrink removes exactly the members that it names. */
  readonly removeByName: boolean;
  readonly reachZero: boolean;
  readonly delete: boolean;
}

export const EVERY_CAPABILITY: GroupCapabilities = { resize: true, removeByName: true, reachZero: true, delete: true };

/** What a new generation takes over from the group before it. */
export interface GroupSettings {
  readonly role: string;
  readonly volumeSize?: number | undefined;
  /** The driver's settings, not Kubernetes labels. */
  readonly labels: Labels;
  /** What the driver gives each node at registration. */
  readonly nodeLabels: Labels;
  readonly taints: readonly Taint[];
}

/** The sizes between which an autoscaler may move a group. A `max` of `Infinity` asks for a minimum alone. */
export interface SizeRange {
  readonly min: number;
  readonly max: number;
}

export interface Group {
  readonly name: string;
  /** The size asked for. `members` is shorter while servers are missing or cannot yet be told from others. */
  readonly size: number;
  /** Places that have lost their server. Any `remove` gives them up too, and so lowers the size by that many more. */
  readonly missingServers?: number | undefined;
  /** Set while the group itself offers a range to autoscalers. */
  readonly range?: SizeRange | undefined;
  /** The size below which the cloud refuses a resize. The driver lowers it as far as a shrink needs. */
  readonly minSize?: number | undefined;
  /** Why its servers could not join the cluster again after a rebuild. */
  readonly rebuildBlockedReason?: string | undefined;
  /** Why `can` allows no resize of this group, where the cloud has a particular cause, and what would lift it. */
  readonly resizeBlockedReason?: string | undefined;
  readonly status: "stable" | "changing" | "failed" | "deleting";
  readonly statusReason: string | undefined;
  /** The id of the image that a new server would boot. It is undefined if the group's name for it no longer resolves. */
  readonly imageId: string | undefined;
  /** The name, even where the group stores an id. */
  readonly flavorName: string;
  readonly settings: GroupSettings;
  /** The pool named in the label or metadata that we put on the groups we make. Not part of `settings.labels`. */
  readonly madeFor: string | undefined;
  readonly controlPlane: boolean;
  readonly can: GroupCapabilities;
  readonly members: readonly Member[];
  /** Names of Nodes that registered for this group and whose servers no longer exist. */
  readonly staleNodes: readonly string[];
  /** What the group and each of its servers give back when they go. It is undefined if the cloud does not tell. */
  readonly quotaUsage?: QuotaUsage | undefined;
}

/** A flavor whose size the driver does not know is taken to be as large as the group's. */
export const isOtherKnownFlavor = ({ name, vcpus }: Flavor, { flavorName }: Group): boolean =>
  name !== flavorName && vcpus > 0;

/** Amounts by the name that messages give their quota, such as "ports". */
export type QuotaAmounts = Readonly<Record<string, number>>;

/** What a group takes from `Quota.others`. */
export interface QuotaUsage {
  readonly perServer: QuotaAmounts;
  /** A group takes these even while it is empty. */
  readonly perGroup?: QuotaAmounts | undefined;
  /** A quota that applies to each group alone. */
  readonly maxServers?: { readonly name: string; readonly limit: number } | undefined;
}

export interface QuotaUsageQuery {
  readonly pool: string;
  readonly template: Template;
  readonly settings: GroupSettings;
}

/** What is still free. `Infinity` means no limit. */
export interface Quota {
  readonly instances: number;
  readonly vcpus: number;
  readonly ramMiB: number;
  /** Any further quotas. One that is missing here has no limit, or cannot be read. */
  readonly others?: QuotaAmounts | undefined;
}

/** What the cloud asks of a new group's name. */
export interface NamingRules {
  readonly maxLength?: number | undefined;
  /** A new group must not take the name of one that was deleted. */
  readonly isSingleUse?: boolean | undefined;
}

/** One reading of the cloud. */
export interface CloudView {
  readonly groups: ReadonlyMap<string, Group>;
  /** Every server of the project, whatever its group. */
  readonly serverIds: ReadonlySet<string>;
  readonly quota: Quota;
  /** Returns what a new group of this template would take. It reads nothing. */
  readonly quotaUsageOf?: ((query: QuotaUsageQuery) => QuotaUsage | undefined) | undefined;
  /** What holds for a group that is made now. */
  readonly defaults: {
    readonly settings: GroupSettings;
    readonly can: GroupCapabilities;
    readonly naming?: NamingRules | undefined;
    /** Why the driver may not make or change any group, until somebody mends the cause. */
    readonly blocker?: FieldError | undefined;
  };
  /** By pool: what differs from this view for pools whose groups another driver makes. */
  readonly forPool?: ReadonlyMap<string, Pick<CloudView, "defaults" | "forcedImageId" | "unavailable">> | undefined;
  /** Set where the driver boots this image whatever a group asks for. */
  readonly forcedImageId: string | undefined;
  /** Set while the cluster is being created, upgraded or deleted: what is going on, in words. */
  readonly unavailable: string | undefined;
}

/** Returns the cloud as this pool's driver shows it. */
export const cloudForPool = (cloud: CloudView, pool: string): CloudView => ({ ...cloud, ...cloud.forPool?.get(pool) });
