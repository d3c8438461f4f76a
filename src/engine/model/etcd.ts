export interface EtcdMember {
  /** In hexadecimal, as etcdctl shows it. */
  readonly id: string;
  /** The name is empty until the member has started. */
  readonly name: string;
  /** The hosts of its peer URLs. */
  readonly hosts: readonly string[];
  readonly learner: boolean;
  readonly leader: boolean;
  /** This is undefined if the member answers, follows a leader and raises no alarm. */
  readonly unhealthyReason: string | undefined;
}

/** One reading of a control plane's etcd. */
export type EtcdReading = { readonly members: readonly EtcdMember[] } | { readonly error: string };
