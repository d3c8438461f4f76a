"""Stand-ins for the two Cluster API drivers, which need a management cluster that the sandbox does not have."""

import random
import re
import string
import time

from magnum.common import exception, short_id
from magnum.drivers.common.driver import Driver
from oslo_utils.strutils import bool_from_string

from conductor import Conductor
from group_spec import group_spec
from procedures import Backend

MAX_NAME_LENGTH = 63


def random_suffix() -> str:
    return "".join(random.choices(string.ascii_lowercase + string.digits, k=5))


def dns_name(name: str) -> str:
    return "-".join(re.findall("[a-z0-9]+", name.lower()))


def autoscaling(cluster, default: bool = False) -> bool:
    return bool_from_string(cluster.labels.get("auto_scaling_enabled"), default=default)


def control_plane_first(groups) -> list:
    return sorted(groups, key=lambda group: group.role != "master")


def finish(resource) -> None:
    resource.status = resource.status.replace("IN_PROGRESS", "COMPLETE")
    resource.status_reason = None
    resource.save()


class ClusterApiDriver(Driver):
    """Each node group is a MachineDeployment, and is complete once that is Running."""

    provides = []
    settled_phases: tuple[str, ...]

    def __init__(self, backend: Backend):
        self.backend = backend

    def holds_up_cluster(self, group) -> bool:
        raise NotImplementedError

    def phases(self, cluster) -> dict[str, str]:
        return self.backend.call("deploymentPhases", cluster=cluster.uuid)

    def update_cluster_status(self, context, cluster, use_admin_ctx=False):
        phases = self.phases(cluster)
        if cluster.status == "DELETE_IN_PROGRESS":
            if not phases:
                finish(cluster)
            return
        for group in cluster.nodegroups:
            if group.status == "DELETE_IN_PROGRESS":
                if group.name not in phases:
                    group.destroy()
            elif group.status.endswith("_IN_PROGRESS") and phases.get(group.name) in self.settled_phases:
                finish(group)
        if not any(self.holds_up_cluster(group) for group in cluster.nodegroups):
            finish(cluster)

    def update_cluster(self, context, cluster, scale_manager=None, rollback=False):
        self.update_nodegroup(context, cluster, cluster.default_ng_worker)

    def delete_cluster(self, context, cluster):
        for group in cluster.nodegroups:
            self.delete_deployment(cluster, group)

    def delete_deployment(self, cluster, group) -> None:
        group.status = "DELETE_IN_PROGRESS"
        group.save()
        self.backend.call("deleteDeployment", cluster=cluster.uuid, group=group.name)

    def _not_simulated(self, *_args, **_kwargs):
        raise exception.NotSupported(operation="In the sandbox, this operation")

    create_federation = update_federation = delete_federation = _not_simulated


class VexxhostDriver(ClusterApiDriver):
    """Behaves as vexxhost/magnum-cluster-api does."""

    name = "vexxhost"
    settled_phases = ("Running",)

    def holds_up_cluster(self, group):
        return not group.status.endswith("_COMPLETE")

    def create_cluster(self, context, cluster, cluster_create_timeout):
        cluster.stack_id = f"kube-{random_suffix()}"
        for group in cluster.nodegroups:
            self._apply(cluster, group)

    def create_nodegroup(self, context, cluster, nodegroup):
        self._apply(cluster, nodegroup)

    def update_nodegroup(self, context, cluster, nodegroup):
        self._apply(cluster, nodegroup)

    def resize_cluster(self, context, cluster, resize_manager, node_count, nodes_to_remove, nodegroup=None):
        if nodes_to_remove:
            self.backend.call("markMachines", cluster=cluster.uuid, group=nodegroup.name, serverIds=nodes_to_remove)
        self._apply(cluster, nodegroup)

    def upgrade_cluster(self, context, cluster, cluster_template, *_args, **_kwargs):
        """Moves every group to the template's image, whichever group was named and whatever image it had."""
        version = {"kube_tag": cluster_template.labels["kube_tag"]}
        cluster.cluster_template_id = cluster_template.uuid
        cluster.labels = cluster.labels | version
        for group in cluster.nodegroups:
            group.status = "UPDATE_IN_PROGRESS"
            group.image_id = cluster_template.image_id
            group.labels = group.labels | version
            group.save()
        for group in control_plane_first(cluster.nodegroups):
            self._apply(cluster, group, rollout_surge=1)

    def delete_nodegroup(self, context, cluster, nodegroup):
        self.delete_deployment(cluster, nodegroup)

    def _apply(self, cluster, group, rollout_surge: int | None = None) -> None:
        if not re.fullmatch(r"[a-z0-9]([-.a-z0-9]*[a-z0-9])?", group.name):
            raise ValueError(f"Node group name {group.name} is not a lower-case RFC 1123 subdomain.")
        master = group.role == "master"
        labels = {f"node-role.kubernetes.io/{group.role}": "", "node.cluster.x-k8s.io/nodegroup": group.name}
        self.backend.call(
            "applyDeployment",
            spec=group_spec(cluster, group, {} if master else labels),
            name=cluster.stack_id if master else f"{cluster.stack_id}-{group.name}-{random_suffix()}",
            replicas=group.node_count,
            autoscalerMinimum=group.min_node_count if autoscaling(cluster) and not master else None,
            serverGroupName=cluster.stack_id if master else f"{cluster.stack_id}-{group.name}",
            validates=True,
            rolloutSurge=rollout_surge,
        )


class HelmDriver(ClusterApiDriver):
    """Behaves as openstack/magnum-capi-helm does: every change installs one release with all the groups."""

    name = "helm"
    # It never compares the deployment with the request, so it can report a shrink before the servers have gone.
    settled_phases = ("Running", "ScalingDown")

    def __init__(self, backend: Backend, conductor: Conductor):
        super().__init__(backend)
        self._conductor = conductor
        self._pending_releases: set[str] = set()

    def holds_up_cluster(self, group):
        return group.status.endswith("_IN_PROGRESS")

    def phases(self, cluster):
        """The chart cuts a long name, and the driver looks for the whole one."""
        found = super().phases(cluster).items()
        return {group: phase for group, phase in found if len(f"{cluster.stack_id}-{dns_name(group)}") <= MAX_NAME_LENGTH}

    def create_cluster(self, context, cluster, cluster_create_timeout):
        cluster.stack_id = f"{dns_name(cluster.name)[:30]}-{short_id.generate_id().lower()}"
        self._install(cluster, cluster.nodegroups)

    def create_nodegroup(self, context, cluster, nodegroup):
        self._install(cluster, cluster.nodegroups)

    def update_nodegroup(self, context, cluster, nodegroup):
        self._autoscaler_minimum(cluster, nodegroup, self.backend.call("helmSettings"))
        nodegroup.save()
        self._install(cluster, cluster.nodegroups)

    def resize_cluster(self, context, cluster, resize_manager, node_count, nodes_to_remove, nodegroup=None):
        # As upstream, this includes a group that is still being deleted, which brings it back.
        self._install(cluster, cluster.nodegroups)

    def upgrade_cluster(self, context, cluster, cluster_template, *_args, **_kwargs):
        """Changes only the cluster's template, so every group goes on naming the image that it was made with."""
        for group in cluster.nodegroups:
            group.status = "UPDATE_IN_PROGRESS"
            group.save()
        cluster.cluster_template_id = cluster_template.uuid
        cluster.status = "UPDATE_IN_PROGRESS"
        cluster.save()
        cluster.refresh()
        self._install(cluster, cluster.nodegroups)

    def delete_nodegroup(self, context, cluster, nodegroup):
        nodegroup.save()
        self._install(cluster, [group for group in cluster.nodegroups if group.name != nodegroup.name])
        self.delete_deployment(cluster, nodegroup)

    def _install(self, cluster, groups) -> None:
        settings = self.backend.call("helmSettings")
        deployments = [self._deployment(cluster, group, settings) for group in control_plane_first(groups)]
        if len({deployment["name"] for deployment in deployments}) < len(deployments):
            raise RuntimeError("UPGRADE FAILED: two node groups render the same MachineDeployment")
        self._run_helm(cluster.stack_id, settings["upgradeMs"] / 1000)
        for deployment in deployments:
            self.backend.call("applyDeployment", **deployment)

    def _run_helm(self, release: str, seconds: float) -> None:
        if release in self._pending_releases:
            self.backend.call("countHelmConflict")
            raise RuntimeError("UPGRADE FAILED: another operation (install/upgrade/rollback) is in progress")
        if seconds == 0:
            return
        self._pending_releases.add(release)
        with self._conductor.unlocked():
            time.sleep(seconds)
        self._pending_releases.discard(release)

    def _deployment(self, cluster, group, settings: dict) -> dict:
        master = group.role == "master"
        name = "control-plane" if master else dns_name(group.name)
        spec = group_spec(cluster, group, {} if master else {"capi.stackhpc.com/node-group": name})
        from_cluster = {
            "image": group.image_id if settings["bootsGroupImages"] and not master else cluster.cluster_template.image_id,
            "zone": None,
            "bootVolumeGiB": int(cluster.labels.get("boot_volume_size", 0)),
        }
        return {
            "spec": spec | from_cluster,
            "name": f"{cluster.stack_id}-{name}"[:MAX_NAME_LENGTH].rstrip("-"),
            "replicas": group.node_count,
            "autoscalerMinimum": self._autoscaler_minimum(cluster, group, settings),
            "rolloutSurge": 1 if master else 0,
        }

    def _autoscaler_minimum(self, cluster, group, settings: dict) -> int | None:
        if group.role == "master" or not autoscaling(cluster, settings["autoscalesByDefault"]):
            return None
        low = group.min_node_count
        high = group.node_count if group.max_node_count is None else group.max_node_count
        if group.is_default:
            low = int(cluster.labels.get("min_node_count", group.node_count if low == 1 else low))
            high = int(cluster.labels.get("max_node_count", high))
        if low < 1:
            raise exception.NodeGroupInvalidInput(message="Min node count must be greater than or equal to 1.")
        if low > min(group.node_count, high):
            raise exception.NodeGroupInvalidInput(
                message=f"The min node count of {group.name} must be at most its count and its max."
            )
        return None if low == high else low
