// "npm run generate" writes this file from the schemas in src/config/schema/ and src/drivers/. Do not edit it.
/* eslint-disable max-lines */
import type { Input } from "@pulumi/pulumi";
import type { Duration, InputList, InputMap, NodeCount } from "../common-args.ts";

/** These settings describe a pool of nodes. A change replaces servers only where its key says so. */
export interface NodePoolArgs {
  /**
   * This is the pool's name in its cluster. With it, one program can have a pool of one name in many clusters.
   *
   * @defaultValue the resource's name
   */
  readonly name?: string;
  /**
   * Give a Magnum cluster's name or uuid, which is resolved once, any name for Nova pools, or the `namespace/name`
   * of a Cluster API cluster. A pool cannot move to another cluster.
   */
  readonly cluster: Input<string>;
  /**
   * This entry of `clouds.yaml` holds the OpenStack credentials.
   *
   * @defaultValue `OS_CLOUD`, else the other `OS_*` variables
   */
  readonly cloud?: Input<string>;
  /**
   * This is the OpenStack region.
   *
   * @defaultValue that of the credentials
   */
  readonly region?: Input<string>;
  /**
   * Give a path, or the text itself. It is stored as a secret.
   *
   * @defaultValue `KUBECONFIG`, else `~/.kube/config`
   */
  readonly kubeconfig?: Input<string>;
  /**
   * This is a context in the kubeconfig.
   *
   * @defaultValue the current one
   */
  readonly context?: Input<string>;
  /**
   * Give the path or the text of the kubeconfig for Cluster API's management cluster. It is stored as a secret.
   *
   * @defaultValue `NODE_ROLLOUT_MANAGEMENT_KUBECONFIG`, else `KUBECONFIG`, else `~/.kube/config`
   */
  readonly managementKubeconfig?: Input<string>;
  /**
   * This is a context in that kubeconfig.
   *
   * @defaultValue the current one
   */
  readonly managementContext?: Input<string>;
  /**
   * Give a Glance id, or a name, which stays pinned to one id until this text changes. A Cluster API pool passes
   * it on as it is. With `inPlace`, a change may rebuild servers instead. A change replaces every server.
   */
  readonly image: Input<string>;
  /**
   * Give a Nova flavor's name or id. Only a Cluster API pool that is not on OpenStack has none. A change replaces
   * every server.
   */
  readonly flavor?: Input<string>;
  /** Give 0 to 10000 nodes, or else a range. A shrink drains the nodes that it removes. */
  readonly size?: Input<number>;
  /** An autoscaler keeps at least this many nodes. A change brings the count into the range. */
  readonly minSize?: Input<number>;
  /** An autoscaler keeps at most this many nodes. */
  readonly maxSize?: Input<number>;
  /**
   * Give any text, such as a date in quotes. A change replaces every node on the same image, or updates it with
   * `inPlace`. A change replaces every server.
   */
  readonly revision?: Input<string>;
  /**
   * A run replaces the nodes that are older than this.
   *
   * @defaultValue no limit
   */
  readonly maxNodeAge?: Input<Duration>;
  /**
   * A run replaces a node that has been down for this long, and may power its server off.
   *
   * @defaultValue never
   */
  readonly repairAfter?: Input<Duration>;
  /**
   * The pool takes a new image only once each of these pools has run it well.
   *
   * @example `[{ cluster: "staging", context: "staging", after: "1d" }]`
   */
  readonly promoteFrom?: InputList<UpstreamArgs>;
  /** The pool is the control plane. */
  readonly controlPlane?: Input<ControlPlaneArgs>;
  /** The pool updates the servers that it has. */
  readonly inPlace?: Input<InPlaceArgs>;
  /** The agent in the cluster runs the pool's rollouts. */
  readonly agent?: Input<PoolAgentArgs>;
  /** The pool takes over this Magnum node group or MachineDeployment. */
  readonly adopt?: Input<string>;
  /** The pool takes over the nodes of its former name. */
  readonly renamedFrom?: Input<string>;
  /** Every node gets these Kubernetes labels. A change applies in place. */
  readonly nodeLabels?: InputMap<string>;
  /** Every node gets these taints. A change applies in place. */
  readonly taints?: InputList<TaintArgs>;
  /**
   * When the pool is deleted, `drain` drains and removes its nodes, `retain` leaves them, and `force` removes them
   * undrained. `NODE_ROLLOUT_ON_DELETE` overrides it.
   *
   * @defaultValue `"drain"`
   */
  readonly onDelete?: Input<"drain" | "retain" | "force">;
  /** These decide how nodes are replaced. */
  readonly rollout?: Input<RolloutArgs>;
  /** These steps run during a rollout. */
  readonly hooks?: Input<HooksArgs>;
  /**
   * These settings for Magnum's driver are merged over those that the pool began with. `null` removes one. A
   * change replaces every server.
   *
   * @example `{ kube_tag: "v1.34.3" }`
   */
  readonly magnumLabels?: InputMap<string | null>;
  /** The pool is made of plain Nova servers. */
  readonly nova?: Input<NovaArgs>;
  /** The pool is made of Cluster API's MachineDeployments. */
  readonly clusterApi?: Input<ClusterApiPoolArgs>;
}

/** This pool takes an image only after the other pool has run it. */
export interface UpstreamArgs {
  /**
   * This is the other pool's cluster. A name out of `clusters` brings its kubeconfig and its context.
   *
   * @defaultValue this pool's
   */
  readonly cluster?: Input<string>;
  /**
   * This is the other pool.
   *
   * @defaultValue this pool's name
   */
  readonly pool?: Input<string>;
  /**
   * Give the path or the text of a kubeconfig for `cluster`. It is stored as a secret.
   *
   * @defaultValue `KUBECONFIG`, else `~/.kube/config`
   */
  readonly kubeconfig?: Input<string>;
  /**
   * This is a context in that kubeconfig.
   *
   * @defaultValue the current one
   */
  readonly context?: Input<string>;
  /** The other pool must have run the image this long. */
  readonly after: Input<Duration>;
}

/** A control plane rolls one node at a time and guards etcd's quorum. Give exactly one of these keys. */
export interface ControlPlaneArgs {
  /** Give the way to the nodes' etcd members, or else `externalEtcd`. */
  readonly etcd?: Input<EtcdArgs>;
  /**
   * With `true`, the nodes hold no etcd member, and etcd is not checked.
   *
   * @defaultValue `false`
   */
  readonly externalEtcd?: Input<boolean>;
}

/** These settings say how to reach etcd. */
export interface EtcdArgs {
  /**
   * These client URLs are used instead of the nodes' addresses, and should outlive the nodes. `http://` turns TLS
   * off.
   */
  readonly endpoints?: InputList<string>;
  /**
   * etcd serves clients on this port at each node's first internal address.
   *
   * @defaultValue `2379`
   */
  readonly port?: Input<number>;
  /** Give the only CA that is trusted, as a path or PEM text. */
  readonly ca?: Input<string>;
  /** Give a client certificate, as a path or PEM text. */
  readonly cert?: Input<string>;
  /** Give the certificate's key, as a path or PEM text. */
  readonly key?: Input<string>;
}

/** These settings say how a pool updates the servers that it has. */
export interface InPlaceArgs {
  /**
   * `rebuild` has Nova rebuild each server with the pool's image. `hook` runs the `update` hooks. `reboot` has
   * Nova reboot each server.
   */
  readonly method: Input<"rebuild" | "hook" | "reboot">;
  /** With `hook`, an updated node reports this version. A change updates every node. */
  readonly version?: Input<string>;
  /**
   * This field of the Node's `nodeInfo` must contain `version`. It is `osImage`, `kernelVersion` or
   * `kubeletVersion`.
   *
   * @defaultValue `"osImage"`
   */
  readonly versionFrom?: Input<"osImage" | "kernelVersion" | "kubeletVersion">;
}

/**
 * The agent in the cluster runs the pool's rollouts. The pool's hooks, user data and keys go in the agent's
 * spec.
 */
export interface PoolAgentArgs {
  /**
   * With `false`, the update returns once the agent has begun the rollout. A delete always waits.
   *
   * @defaultValue `true`
   */
  readonly wait?: Input<boolean>;
  /**
   * The update fails if the agent is silent for this long.
   *
   * @defaultValue `"5m"`
   */
  readonly timeout?: Input<Duration>;
}

/** This is a Kubernetes taint. */
export interface TaintArgs {
  /** This is the taint's key. */
  readonly key: Input<string>;
  /** This is the taint's value. */
  readonly value?: Input<string>;
  /** The effect is `NoSchedule`, `PreferNoSchedule` or `NoExecute`. */
  readonly effect: Input<"NoSchedule" | "PreferNoSchedule" | "NoExecute">;
}

/** These settings say how nodes are replaced. Changing one replaces no server. */
export interface RolloutArgs {
  /**
   * The pool may have this many servers beyond `size`. A share rounds up. It is lowered, with a notice, to fit the
   * quota.
   *
   * @defaultValue `"100%"`
   */
  readonly maxSurge?: Input<NodeCount>;
  /**
   * Ready nodes may fall this far below `size`. A share rounds down, and `auto` takes as many as the pods can
   * spare. It and `maxSurge` cannot both be 0.
   *
   * @defaultValue `0`
   */
  readonly maxUnavailable?: Input<NodeCount>;
  /**
   * This many nodes may be between `preDrain` and their successor's `nodeInService`. A share rounds up.
   *
   * @defaultValue `100%`, or `1` with a `preDrain` hook, built in or not, or among nodes that an operator guards
   */
  readonly maxDraining?: Input<NodeCount>;
  /**
   * Drained nodes are kept this long, so that a rollback needs no boot.
   *
   * @defaultValue `"5m"`
   */
  readonly soak?: Input<Duration>;
  /**
   * The first moved pods must stay healthy this long before the rest follow.
   *
   * @defaultValue `soak` or `2m`, whichever is less
   */
  readonly canarySoak?: Input<Duration>;
  /**
   * With `true`, pods leave one zone at a time, and each zone has its own `soak`.
   *
   * @defaultValue `false`
   */
  readonly byZone?: Input<boolean>;
  /**
   * A drained node is out of the load balancers this long before its server goes.
   *
   * @defaultValue `"30s"`
   */
  readonly deregistrationDelay?: Input<Duration>;
  /**
   * A new node has this long to be proven, before `onFailure` applies.
   *
   * @defaultValue `"20m"`
   */
  readonly bootTimeout?: Input<Duration>;
  /**
   * A moved workload that is slow, and does not crash, has this long to recover, before `onFailure` applies.
   *
   * @defaultValue `"10m"`
   */
  readonly readyTimeout?: Input<Duration>;
  /**
   * A drain may go this long without an eviction, before `onDrainTimeout` applies.
   *
   * @defaultValue `"1h"`
   */
  readonly drainTimeout?: Input<Duration>;
  /**
   * Pods that run once and do-not-evict pods have this long to finish, before `onWorkTimeout` applies.
   *
   * @defaultValue `"1d"`
   */
  readonly workTimeout?: Input<Duration>;
  /**
   * After this time the run stops cleanly and the update fails. The next one resumes.
   *
   * @defaultValue no limit
   */
  readonly maxRunTime?: Input<Duration>;
  /**
   * When new nodes or moved workloads fail, `rollback` goes back and `pause` keeps the progress. The update fails
   * either way.
   *
   * @defaultValue `"rollback"`
   */
  readonly onFailure?: Input<"rollback" | "pause">;
  /**
   * `fail` stops and keeps the progress. `force` deletes the pods that are left, whatever their budgets.
   *
   * @defaultValue `"fail"`
   */
  readonly onDrainTimeout?: Input<"fail" | "force">;
  /**
   * `fail` stops and keeps the progress. `evict` evicts the unfinished work.
   *
   * @defaultValue `"fail"`
   */
  readonly onWorkTimeout?: Input<"fail" | "evict">;
  /**
   * The successor of a Deployment's only pod starts before that pod is evicted.
   *
   * @defaultValue `true`
   */
  readonly surgeSingletons?: Input<boolean>;
  /**
   * The data of these claims, or workloads with a host directory, may go with its server. Each is
   * `namespace/name`, where `*` stands for any text.
   *
   * @example `["search/data-elasticsearch-*"]`
   */
  readonly discardLocalData?: InputList<string>;
  /**
   * This allows evicting pods that nothing would recreate.
   *
   * @defaultValue `false`
   */
  readonly evictOwnerless?: Input<boolean>;
  /** These resources, such as `nvidia.com/gpu`, must be allocatable before a node is proven. */
  readonly waitForResources?: InputList<string>;
  /** The first rule that matches a pod decides how it is drained. Give each a `namespace`, `labels` or both. */
  readonly drainRules?: InputList<DrainRuleArgs>;
  /**
   * With `true`, the rollout holds after the canary until `node-rollout resume`.
   *
   * @defaultValue `false`
   */
  readonly approval?: Input<boolean>;
  /**
   * A node begins to drain only inside one of these maintenance windows.
   *
   * @defaultValue any time
   * @example `[{ start: "0 22 * * MON-FRI", duration: "4h", timeZone: "Europe/Berlin" }]`
   */
  readonly windows?: InputList<WindowArgs>;
  /**
   * At an approval, a pause, a closed window or a promotion, `wait` keeps the run open. With `return` it succeeds,
   * and the next run goes on.
   *
   * @defaultValue `"wait"`
   */
  readonly whenHeld?: Input<"wait" | "return">;
}

/** A rule changes how the pods that it matches are drained. */
export interface DrainRuleArgs extends PodMatchArgs {
  /**
   * `evict` evicts even a Job or a do-not-evict pod, `wait` waits until the pod finishes, and `skip` lets it die
   * with its server.
   */
  readonly action?: Input<"evict" | "wait" | "skip">;
  /**
   * Pods of a lower order leave a node first.
   *
   * @defaultValue `0`
   */
  readonly order?: Input<number>;
}

/** This is a maintenance window. */
export interface WindowArgs {
  /** The window opens on this cron schedule of five fields. */
  readonly start: Input<string>;
  /** The window stays open this long. */
  readonly duration: Input<Duration>;
  /** Give an IANA name, such as `Europe/Berlin`. */
  readonly timeZone: Input<string>;
}

/** Each event takes a list of hooks, which run in order. */
export interface HooksArgs {
  /** These run for the pool before any server is created or drained. */
  readonly preRollout?: InputList<HookArgs>;
  /** These run for a new node once it and its DaemonSet pods are Ready, as the last check before it is proven. */
  readonly nodeReady?: InputList<HookArgs>;
  /** These run for the pool once the canary has soaked, before any other pod moves. */
  readonly canary?: InputList<HookArgs>;
  /** These run for the pool at the soak's start, every 30 s, and at its end. */
  readonly soak?: InputList<HookArgs>;
  /** These run for an old node before its first eviction. If one fails, the node keeps its pods. */
  readonly preDrain?: InputList<HookArgs>;
  /** These run for an old node once it is empty, before its server is removed. */
  readonly postDrain?: InputList<HookArgs>;
  /** These update a drained node in place. */
  readonly update?: InputList<HookArgs>;
  /** These run for a new node once it takes pods. With a `preDrain` hook, they wait until an old node has drained. */
  readonly nodeInService?: InputList<InServiceHookArgs>;
  /** These run for an old node after its server is gone. */
  readonly postDelete?: InputList<HookArgs>;
  /** These run for an old node whose drain had begun, when a rollback keeps it. */
  readonly nodeRestored?: InputList<HookArgs>;
  /** These run for the pool at the end. */
  readonly postRollout?: InputList<HookArgs>;
  /** These run for the pool when the rollout has failed. */
  readonly rolloutFailed?: InputList<HookArgs>;
  /** These run for the pool on each notification. */
  readonly notify?: InputList<HookArgs>;
  /** These built-in hooks keep Octavia's members in step with the nodes. */
  readonly loadBalancers?: InputList<LoadBalancerArgs>;
  /** These built-in hooks silence a node in Alertmanager while it is out of service. */
  readonly silences?: InputList<SilenceArgs>;
}

/**
 * Give exactly one of `run`, `shell`, `http`, `job` and `prometheus`. A hook may run again after an
 * interruption.
 */
export interface HookArgs {
  /** Give a program and its arguments, which run with no shell. */
  readonly run?: InputList<string>;
  /** The hook runs this line with `sh -c`. */
  readonly shell?: Input<string>;
  /** The hook makes an HTTP call. */
  readonly http?: Input<HttpHookArgs>;
  /** The hook runs a Kubernetes Job. */
  readonly job?: Input<JobHookArgs>;
  /** The hook checks a Prometheus query. */
  readonly prometheus?: Input<PrometheusHookArgs>;
  /** `run`, `shell` and `job` also get these variables. */
  readonly env?: InputMap<string>;
  /**
   * Each try may take this long.
   *
   * @defaultValue `"5m"`
   */
  readonly timeout?: Input<Duration>;
  /**
   * A failed hook is repeated this many times, at most 100.
   *
   * @defaultValue `0`
   */
  readonly retries?: Input<number>;
  /**
   * With `continue`, the rollout goes on after the hook has failed.
   *
   * @defaultValue `"fail"`
   */
  readonly onFailure?: Input<"fail" | "continue">;
}

/** This is an HTTP call that carries the hook's context. */
export interface HttpHookArgs {
  /** The hook calls this URL. */
  readonly url: Input<string>;
  /** These headers are added to the call. */
  readonly headers?: InputMap<string>;
  /**
   * The method is `POST`, `PUT`, `PATCH`, `DELETE` or `GET`.
   *
   * @defaultValue `"POST"`
   */
  readonly method?: Input<"POST" | "PUT" | "PATCH" | "DELETE" | "GET">;
}

/** This is a Kubernetes Job with one container, which gets the hook's context as variables. */
export interface JobHookArgs {
  /** The Job's one container runs this image. */
  readonly image: Input<string>;
  /**
   * Give a program and its arguments.
   *
   * @defaultValue the image's own
   */
  readonly command?: InputList<string>;
  /**
   * The Job runs in this namespace, where the runner needs more rights.
   *
   * @defaultValue `"default"`
   */
  readonly namespace?: Input<string>;
  /**
   * With `true`, the Job runs on the event's node despite its cordon and taints, and is not drained. Otherwise it
   * avoids that node.
   *
   * @defaultValue `false`
   */
  readonly onNode?: Input<boolean>;
  /** These fields, such as `envFrom`, are added to the container. */
  readonly container?: InputMap<unknown>;
  /** These fields, such as `serviceAccountName`, are added to the pod's spec. */
  readonly podSpec?: InputMap<unknown>;
}

/** Every value of this query must be within `min` and `max`. */
export interface PrometheusHookArgs {
  /** Give the address before `api/v1/query`. */
  readonly url: Input<string>;
  /** Headers, certificates and proxies work as in an HTTP call. */
  readonly headers?: InputMap<string>;
  /** This instant query must give a vector or a scalar. It may hold placeholders. */
  readonly query: Input<string>;
  /** No value may be below this. Give `min`, `max` or both. */
  readonly min?: Input<number>;
  /** No value may be above this. */
  readonly max?: Input<number>;
  /**
   * Use `pass` where no series is the healthy result, as for `ALERTS`.
   *
   * @defaultValue `"fail"`
   */
  readonly ifEmpty?: Input<"fail" | "pass">;
}

/** This hook runs once a new node takes pods. */
export interface InServiceHookArgs extends HookArgs {
  /** The hook waits until one of these pods is Ready on the node. */
  readonly waitForPods?: Input<PodMatchArgs>;
}

/** This selects pods by their namespace and labels. */
export interface PodMatchArgs {
  /** Only pods in this namespace match. */
  readonly namespace?: Input<string>;
  /** Only pods with all of these labels match. */
  readonly labels?: InputMap<string>;
}

/** This keeps a load balancer's members in step with the pool's nodes, and undoes its changes on a rollback. */
export interface LoadBalancerArgs {
  /** Give the name or id of an Octavia pool that no controller manages, or else `service`. */
  readonly pool?: Input<string>;
  /** Give a Service of type LoadBalancer, as `namespace/name`. */
  readonly service?: Input<string>;
  /** A node enters the balancer once one of these router pods is Ready on it. `pool` requires this key. */
  readonly waitForPods?: Input<PodMatchArgs>;
  /**
   * Give the members' port if the pool is empty or has several ports, or if `minServing` is 0.
   *
   * @defaultValue that of the members
   */
  readonly port?: Input<number>;
  /**
   * New members are put in this subnet.
   *
   * @defaultValue that of a member
   */
  readonly subnetId?: Input<string>;
  /**
   * New members get this weight.
   *
   * @defaultValue that of a member
   */
  readonly weight?: Input<number>;
  /**
   * This many other members must serve before a node is taken out.
   *
   * @defaultValue `1`
   */
  readonly minServing?: Input<number>;
  /**
   * Open connections get this long to finish. With several entries, the longest time applies once.
   *
   * @defaultValue `"30s"`
   */
  readonly drain?: Input<Duration>;
  /**
   * Each step may take this long.
   *
   * @defaultValue `"5m"`
   */
  readonly timeout?: Input<Duration>;
}

/** This silences each node in Alertmanager from before its drain until it is back or gone. */
export interface SilenceArgs {
  /** Give the address before `api/v2`. */
  readonly url: Input<string>;
  /** These headers are sent as in an HTTP call. */
  readonly headers?: InputMap<string>;
  /**
   * All of these must match. One must hold the placeholder `{{node}}`, `{{address}}` or `{{serverId}}`.
   *
   * @defaultValue `["node=\"{{node}}\""]`
   */
  readonly matchers?: InputList<string>;
  /**
   * The silence expires after this time. Allow for the drain and the soak.
   *
   * @defaultValue `"4h"`
   */
  readonly duration?: Input<Duration>;
  /**
   * Each try may take this long.
   *
   * @defaultValue `"30s"`
   */
  readonly timeout?: Input<Duration>;
  /**
   * A failed call is repeated this many times.
   *
   * @defaultValue `3`
   */
  readonly retries?: Input<number>;
  /**
   * With `continue`, a node that could not be silenced is still drained.
   *
   * @defaultValue `"fail"`
   */
  readonly onFailure?: Input<"fail" | "continue">;
}

/** These settings describe plain Nova servers. A change in the order of a list replaces no server. */
export interface NovaArgs {
  /** Give names or ids. A server gets one port on each, in this order. A change replaces every server. */
  readonly networks: InputList<string>;
  /**
   * Give the security groups' names or ids. They apply to each port that has port security. A change replaces
   * every server.
   *
   * @defaultValue the project's `default`
   */
  readonly securityGroups?: InputList<string>;
  /**
   * Each key is an item of `networks`, and its value describes the port there. A change replaces every server.
   *
   * @example `{ private: { allowedAddressPairs: [{ ipAddress: "10.244.0.0/16" }] } }`
   */
  readonly ports?: InputMap<NovaPortArgs>;
  /** Give a key pair of the user who logs in. A change replaces every server. */
  readonly keyPair?: Input<string>;
  /** Give a server group's name or id. Its quota of members limits the surge. A change replaces every server. */
  readonly serverGroup?: Input<string>;
  /** The servers are spread evenly over these availability zones. A change replaces every server. */
  readonly zones?: InputList<string>;
  /** Each server joins by itself, with a short-lived token of its own. A change replaces every server. */
  readonly join?: Input<"kubeadm">;
  /** These settings adjust `join: kubeadm`. A change replaces every server. */
  readonly kubeadm?: Input<NovaKubeadmArgs>;
  /**
   * This makes a new server join the cluster, or runs before `join`. It is stored as a secret, and may have 49,149
   * bytes with its secrets filled in, or 32,768 beside `join`. A change replaces every server.
   *
   * @example `"#!/bin/sh\nkubeadm join 10.0.0.5:6443 --token {{ secrets.token }} …"`
   */
  readonly userData?: Input<string>;
  /** These values fill each `{{ secrets.NAME }}` in `userData`. A new value reaches only later servers. */
  readonly secrets?: InputMap<string>;
  /** Each server boots from a new volume, which is deleted with it. A change replaces every server. */
  readonly bootVolume?: Input<NovaBootVolumeArgs>;
  /**
   * Each server gets this Nova metadata. Keys that start with `node-rollout:` are reserved. A change replaces
   * every server.
   */
  readonly metadata?: InputMap<string>;
  /**
   * This hands the user data over on a config drive. A change replaces every server.
   *
   * @defaultValue `false`
   */
  readonly configDrive?: Input<boolean>;
  /** A new pool takes over these servers. */
  readonly adopt?: Input<NovaAdoptArgs>;
  /**
   * This allows a new pool although none of the cluster's nodes is a server of this project.
   *
   * @defaultValue `false`
   */
  readonly hybrid?: Input<boolean>;
}

/** These settings describe each server's port on one network. */
export interface NovaPortArgs {
  /**
   * The port may also use these addresses, as a routed pod network or a virtual IP needs. A change replaces every
   * server.
   */
  readonly allowedAddressPairs?: InputList<NovaAddressPairArgs>;
  /**
   * With `false`, the port has no security groups and may use any address. A change replaces every server.
   *
   * @defaultValue the network's
   */
  readonly portSecurity?: Input<boolean>;
  /** These security groups take the place of the pool's on this port. A change replaces every server. */
  readonly securityGroups?: InputList<string>;
  /** Give Neutron's `binding:vnic_type`, such as `direct` for SR-IOV. A change replaces every server. */
  readonly vnicType?: Input<string>;
}

/** A port may use this address besides its own. */
export interface NovaAddressPairArgs {
  /** Give an IP address or a CIDR range. A change replaces every server. */
  readonly ipAddress: Input<string>;
  /**
   * Give the MAC address that goes with it. A change replaces every server.
   *
   * @defaultValue the port's own
   */
  readonly macAddress?: Input<string>;
}

/** These settings go into each server's `kubeadm join`. */
export interface NovaKubeadmArgs {
  /**
   * The kubelet gets these flags, on top of the cluster's `kubelet-config`. Leave out the leading dashes. A change
   * replaces every server.
   *
   * @example `{ "max-pods": 200 }`
   */
  readonly kubeletExtraArgs?: InputMap<string>;
  /**
   * `kubeadm join` only warns when one of these checks fails. `all` stands for every check. A change replaces
   * every server.
   */
  readonly ignorePreflightErrors?: InputList<string>;
}

/** This is the volume that a server boots from. */
export interface NovaBootVolumeArgs {
  /** Give the size in GiB. A change replaces every server. */
  readonly size: Input<number>;
  /** A volume type needs microversion 2.67. A change replaces every server. */
  readonly type?: Input<string>;
}

/** These are the servers that a new pool takes over. The first update moves nothing. */
export interface NovaAdoptArgs {
  /** Give the servers' ids, or else `nodeSelector`. */
  readonly servers?: InputList<string>;
  /** These labels select the servers' Nodes. */
  readonly nodeSelector?: InputMap<string>;
  /**
   * This deletes ports and boot volumes that outlive an adopted server.
   *
   * @defaultValue `false`
   */
  readonly deleteLeftovers?: Input<boolean>;
}

/** These settings make a pool of Cluster API MachineDeployments. */
export interface ClusterApiPoolArgs {
  /**
   * A pool that adopts nothing copies its first generation from this MachineDeployment, and leaves that one as it
   * is.
   */
  readonly copyOf?: Input<string>;
  /**
   * This is the Kubernetes version that the Machines declare. Change it together with the image. A change replaces
   * every server.
   *
   * @defaultValue that of the generation before
   */
  readonly version?: Input<string>;
  /**
   * This field of the infrastructure template names the image, such as `spec.template.spec.ami.id`.
   *
   * @defaultValue known for OpenStack's provider
   */
  readonly imagePath?: Input<string>;
}
