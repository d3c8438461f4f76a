export type Driver = "heat" | "vexxhost" | "helm";

type Labels = Readonly<Record<string, string>>;

export interface GroupOptions {
  /** "default-worker" and "default-master" describe those two groups. */
  readonly name: string;
  readonly size: number;
  /** Stored as given, so it may be a name. Defaults to the cluster's. */
  readonly imageId?: string;
  /** Stored as given, a name or an id. Defaults to m1.large. */
  readonly flavor?: string;
  readonly role?: string;
  /** Magnum labels, merged over the cluster's. `availability_zone` takes effect, and under vexxhost `boot_volume_size`. */
  readonly labels?: Labels;
  readonly minNodeCount?: number;
  readonly maxNodeCount?: number;
  readonly dockerVolumeSize?: number;
}

export interface ClusterOptions {
  readonly name: string;
  readonly driver: Driver;
  /** The cluster template's image. */
  readonly imageId: string;
  /** Magnum labels. `auto_scaling_enabled`, `min_node_count`, `max_node_count` and `boot_volume_size` take effect. */
  readonly labels?: Labels;
  /** Unless listed here, default-master has one server and default-worker none. */
  readonly groups?: readonly GroupOptions[];
  /** The name of its key pair. The member has only "ops". */
  readonly keyPair?: string;
  /** Magnum reports this address, but nothing connects to it. */
  readonly apiAddress?: string;
}

const WORKER_FLAVOR = "m1.large";
const MASTER_FLAVOR = "m1.medium";

/** A cluster as rows of Magnum's database. */
export function clusterRows(uuid: string, options: ClusterOptions): object {
  const { name, driver, imageId, groups = [], apiAddress = "https://192.0.2.1:6443" } = options;
  const labels = { ...options.labels };
  const defaults: GroupOptions[] = [
    { name: "default-master", size: 1, role: "master", flavor: MASTER_FLAVOR },
    { name: "default-worker", size: 0, minNodeCount: Number(labels.min_node_count ?? 0) },
  ];
  const row = (group: GroupOptions, isDefault: boolean): object => ({
    name: group.name,
    is_default: isDefault,
    node_count: group.size,
    image_id: group.imageId ?? imageId,
    flavor_id: group.flavor ?? WORKER_FLAVOR,
    role: group.role ?? "worker",
    labels: { ...labels, ...group.labels },
    min_node_count: group.minNodeCount ?? 0,
    max_node_count: group.maxNodeCount ?? null,
    docker_volume_size: group.dockerVolumeSize ?? null,
  });
  const shared = { labels, flavor_id: WORKER_FLAVOR, master_flavor_id: MASTER_FLAVOR, floating_ip_enabled: false };
  return {
    template: { ...shared, name: `${name}-template`, image_id: imageId, driver },
    cluster: {
      ...shared,
      uuid,
      name,
      keypair: options.keyPair ?? null,
      api_address: apiAddress,
      coe_version: labels.kube_tag ?? null,
      create_timeout: 60,
    },
    groups: [
      ...defaults.map((group) => row({ ...group, ...groups.find((given) => given.name === group.name) }, true)),
      ...groups
        .filter((given) => !defaults.some((group) => group.name === given.name))
        .map((group) => row(group, false)),
    ],
  };
}
