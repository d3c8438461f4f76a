/**
 * Why a rollout waits, refuses, warns or fails. docs/reference/troubleshooting.md has a section for each code.
 *
 * A code names the cause, so a preflight refusal, a wait, and the failure when that wait runs out share one.
 * Use the most specific code that fits. A message that wraps another (a retry, a rollback, a drain that timed out,
 * a relayed outcome) keeps the code of its cause.
 */
export const REASONS = [
  // Config and the command line

  // A key, flag, variable or file is missing, unreadable, malformed, too large or at odds with another, and no code below fits.
  "InvalidConfig",
  // A name or id that the user gave (cluster, network, stack, group, pool, node, Service) matches nothing, or matches several.
  "UnresolvedReference",
  // A setting cannot change on an existing pool (cluster, driver, adopt), or cannot change by an update in place.
  "ImmutableField",
  // The command needs --yes or an answer at a terminal, or the answer was no.
  "ConfirmationRequired",
  // The runner's own machine lacks something: a program, a package, a recent Node.js, a readable stack, a writable folder or a free port.
  "LocalEnvironmentError",
  // A plan, preview or dry run could not check or forecast something, as when an input is not known yet.
  "PlanIncomplete",

  // Reaching the cloud and the cluster

  // Cloud credentials are missing, contradictory, of an unsupported kind, expired or rejected at login.
  "CloudAuthFailed",
  // The cloud denies this user a right (HTTP 403), or refuses to delegate the user's rights.
  "CloudForbidden",
  // A cloud service cannot be reached: no endpoint, a network, proxy or TLS error, a redirect, or something else answers there.
  "CloudUnreachable",
  // The cloud refused a call, failed or ignored an operation, or sent an unusable reply, and no more specific code fits.
  "CloudError",
  // The kubeconfig or its context is missing or damaged, its exec plugin fails, or the API server rejects its credentials (HTTP 401).
  "KubernetesAuthFailed",
  // RBAC denies the runner a right that it needs (HTTP 403).
  "KubernetesForbidden",
  // The API server cannot be reached: a network, proxy or TLS error, a broken watch, a redirect, or something else answers there.
  "KubernetesUnreachable",
  // The API server or an admission webhook refused a call other than an eviction, or sent an unusable reply.
  "KubernetesError",
  // The kubeconfig, the cloud credentials and the stored state do not all lead to the same cluster, project and region.
  "ClusterMismatch",
  // The cluster that an existing pool or guard belongs to has been deleted, or is no longer in this project.
  "ClusterNotFound",

  // Locks, owners and stored state

  // Another runner holds the cluster's lock, or a killed run's lock has yet to expire.
  "LockHeld",
  // This runner cannot renew its lock, or another runner or replica has taken it over.
  "LockLost",
  // A node, server, group or stored record changed between the read and the write, so the step was not taken.
  "ConcurrentChange",
  // A pool name, group or server belongs to another stack, pool or guard, or cannot be shown to belong to this one.
  "OwnershipConflict",
  // A group or server cannot be adopted or imported, or the config differs from what would be adopted.
  "AdoptionRefused",
  // A journal, annotation, ledger, agent message or saved state is damaged.
  "StateCorrupted",
  // Stored state or an agent message comes from a release of this package that this release cannot work with.
  "IncompatibleRelease",
  // The real pool differs from what was last applied.
  "DriftDetected",
  // A rollout, rollback or request for this pool is under way or unfinished, and has to end first.
  "RolloutInProgress",

  // What the cloud can provide

  // The image or flavor is missing, ambiguous, inactive, retired or pinned to another id, so no server can boot from it.
  "ImageOrFlavorUnavailable",
  // A cloud quota or a server group's limit has too little room, so the rollout is refused, waits, fails or lowers its surge.
  "QuotaExceeded",
  // A server that has to be removed, stopped or rebuilt is locked in the cloud.
  "ServerLocked",
  // This cloud, driver or API version cannot do what is asked, such as remove chosen servers, resize, scale to zero or set an image.
  "UnsupportedByDriver",
  // The cloud is still working on the cluster, a group or a request (other than making or removing servers), so the step has to wait.
  "CloudOperationPending",
  // The new kubelet would be newer than the API server.
  "KubeletVersionSkew",
  // The old image, flavor or server settings can no longer boot, so a rollback is or would be impossible.
  "RollbackUnavailable",

  // New and updated nodes

  // The cloud has yet to make or boot the requested servers or group, or did not within bootTimeout.
  "ServerProvisioning",
  // The cloud refused to create a server or its ports or volumes, had no zone for it, or put it in an error state.
  "ServerCreateFailed",
  // A running server has no Node: it has not joined yet, its join token has expired, or its Node was deleted or does not name it.
  "NodeNotRegistered",
  // A new or updated node is not Ready, has a bad condition or a startup taint, or has gone bad after it passed its checks.
  "NodeNotReady",
  // A new node lacks a Ready DaemonSet pod, a CSI driver, an allocatable resource or a pod that waitForPods names.
  "NodeAddonsNotReady",
  // Pods crash, flap or do not get Ready on the new nodes, which counts against the new image.
  "PodsFailingOnNewNodes",
  // A node is being rebuilt or updated in place, or has not restarted since its update began.
  "NodeUpdating",
  // A node cannot be rebuilt, as it boots from a volume, its image is unknown or it could not join again.
  "RebuildNotPossible",

  // Draining

  // The ordinary work of a drain: nodes are being tainted, cordoned or restored, and pods are being evicted or await their turn.
  "Draining",
  // A PodDisruptionBudget allows no eviction, for now or for good, or two budgets select one pod.
  "BlockedByPDB",
  // An admission webhook or the API server refused an eviction for a cause other than a budget.
  "EvictionRefused",
  // A pod has no controller, so nothing would recreate it.
  "UnmanagedPod",
  // No remaining or new node has room for a pod or meets its constraints, or the check cannot tell.
  "PodUnschedulable",
  // A pod is tied to the old nodes by a label that new nodes lack or by nodeName, or keeps returning as it tolerates every taint.
  "PodPinnedToOldNodes",
  // A workload lacks Ready pods and the new nodes are not blamed: a replacement or successor is awaited, or its other pods are unhealthy.
  "WorkloadNotReady",
  // A pod is past its grace period, held by a finalizer or by its kubelet.
  "PodStuckTerminating",
  // A Job's pod or a do-not-evict pod is left to finish, for up to workTimeout.
  "WaitingForPodCompletion",
  // Pods will be down or deleted with no regard for availability: a single replica, a new NoExecute taint or a forced drain.
  "WorkloadDisruption",
  // A server that goes holds local volumes, host directories or emptyDir data, or discardLocalData or the replacement of a claim needs attention.
  "LocalData",
  // Volumes are still attached to a node that is otherwise empty or powered off.
  "VolumesAttached",
  // An existing node is down, unreachable or powered off, so it cannot be drained or updated until it returns or is stopped.
  "NodeUnreachable",
  // maxSurge, maxUnavailable or maxDraining leaves no step to take, or a node waits for its turn under them.
  "RolloutLimitReached",

  // Removing servers

  // The cloud is removing servers, their Nodes or an emptied group, or has not finished doing so in time.
  "ServerDeleting",
  // The cloud removed other servers than the ones that were named.
  "WrongServerRemoved",
  // A pool cannot be deleted with this onDelete, or its removal from the config would be refused, and no more specific code fits.
  "DeletionBlocked",
  // Something stays behind that may need tidying: taints, annotations, a released pod, ports, volumes, a record, an empty group or an undeclared pool.
  "CleanupIncomplete",

  // Pauses, gates and stops

  // Somebody has paused the rollout.
  "Paused",
  // The rollout waits at its approval gate.
  "AwaitingApproval",
  // The rollout waits for the next maintenance window.
  "OutsideMaintenanceWindow",
  // A pool of promoteFrom has not yet run the new image well for long enough.
  "AwaitingPromotion",
  // A pool of promoteFrom has rolled the new image back.
  "RolledBackUpstream",
  // Healthy pods or nodes are being watched for the length of soak or canarySoak.
  "Soaking",
  // The pool waits for, or is stopped by, another pool or guard: a dependency, the control plane, or one that is blocked or has failed.
  "WaitingForDependency",
  // Somebody has aborted the rollout.
  "Aborted",
  // The run ended early, by a signal, a cancellation, a newer request or maxRunTime.
  "Interrupted",
  // A rollback is under way or has ended, and the code of its cause is not at hand.
  "RolledBack",
  // A pause, resume or abort has nothing to act on, as no rollout is running or it is past its last node.
  "NoActiveRollout",

  // Hooks and load balancers

  // A hook or a notification is running.
  "HookRunning",
  // A command, HTTP, Job, silence or notify hook failed, timed out or could not start.
  "HookFailed",
  // A Prometheus query missed its threshold, or gave no usable number.
  "MetricCheckFailed",
  // A load balancer has yet to take a node in or let its connections end, or too few other nodes would serve it.
  "WaitingForLoadBalancer",
  // A load balancer or member is missing, in an error state, owned by a Service, or not usable as configured.
  "LoadBalancerError",

  // Control planes

  // etcd cannot be read or checked: its address, certificates or gateway are wrong, or it is not this cluster's etcd.
  "EtcdUnreachable",
  // An etcd member is down, is stale or reports an alarm, so no other member can be spared.
  "EtcdUnhealthy",
  // An etcd member has yet to join, start, be promoted or be removed.
  "EtcdMembershipChanging",
  // The change would cost etcd its quorum or the runner its API server, as the control plane is too small or is reached through a node that goes.
  "ControlPlaneAtRisk",

  // Autoscalers and healers

  // An autoscaler or healer is being parked or restored, or a group's autoscaling range is being set.
  "AutoscalerParking",
  // An autoscaler or healer cannot be parked, restored or pointed at the new group, or was left parked.
  "AutoscalerConflict",

  // The agent

  // The agent has yet to make itself known, take up a request or answer, or has gone silent.
  "WaitingForAgent",
  // The agent does not take this request, as its own spec lacks the pool or setting, or it does not offer the operation.
  "AgentRefused",
  // No lasting server can carry the agent's messages, or that server's metadata is full.
  "MailboxUnavailable",

  // Stacks that Heat updates

  // A watched stack lacks its hooks, has failed, has a hook on something that is no server, or has a layout that cannot be drained in turn.
  "StackNotDrainable",
  // A stack's update is still paused at a hook, and the stack's own timeout is near.
  "StackTimeoutNear",

  // Anything else

  // A bug in this package: an unexpected exception or a broken invariant.
  "InternalError",
] as const;

export type Reason = (typeof REASONS)[number];

/** Returns undefined for a stored code that is missing, or that comes from a later release. */
export const knownReason = (stored: string | undefined): Reason | undefined => REASONS.find((code) => code === stored);
