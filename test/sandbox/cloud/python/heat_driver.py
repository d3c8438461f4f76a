"""Magnum's own Heat driver, talking to a simulated Heat. Stack names and status rules stay Magnum's."""

from pathlib import Path
from types import SimpleNamespace

from heatclient import exc
from heatclient.v1.stacks import Stack
from magnum.drivers.k8s_fedora_coreos_v1 import driver

from group_spec import group_spec
from procedures import Backend, Refused

TEMPLATE = str(Path(__file__).resolve().with_name("empty-stack.yaml"))


def heat_group_spec(cluster, group) -> dict:
    labels = {"magnum.openstack.org/role": group.role, "magnum.openstack.org/nodegroup": group.name}
    # The driver reads boot_volume_size from the cluster's labels, even for a group that has its own.
    volumes = {
        "bootVolumeGiB": int(cluster.labels.get("boot_volume_size", 0)),
        "dockerVolumeGiB": group.docker_volume_size or 0,
    }
    return group_spec(cluster, group, labels) | volumes


class HeatDriver(driver.Driver):
    """Leaves out what needs Neutron, Octavia, certificates or a discovery service."""

    name = "heat"

    def _extract_template_definition(self, context, cluster, scale_manager=None, nodegroups=None):
        workers = nodegroups[0] if nodegroups else cluster.default_ng_worker
        parameters = {
            "kube_version": cluster.coe_version,
            "number_of_minions": workers.node_count,
            "minions": heat_group_spec(cluster, workers),
        }
        if not nodegroups:
            masters = cluster.default_ng_master
            parameters |= {"number_of_masters": masters.node_count, "masters": heat_group_spec(cluster, masters)}
        return TEMPLATE, parameters, []

    def get_nodegroup_extra_params(self, cluster, osc):
        return {}

    def pre_delete_cluster(self, context, cluster):
        pass


class SimulatedHeatClient:
    def __init__(self, backend: Backend):
        self._backend = backend
        self.stacks = SimpleNamespace(create=self._create, get=self._get, update=self._update, delete=self._delete)

    def _create(self, stack_name, parameters, **_template):
        try:
            return {"stack": {"id": self._backend.call("createStack", name=stack_name, parameters=parameters)}}
        except Refused as refusal:
            raise exc.HTTPBadRequest(str(refusal)) from refusal

    def _get(self, stack_id, resolve_outputs=True):
        stack = self._backend.call("showStack", id=stack_id)
        if stack is None:
            raise exc.HTTPNotFound(f"The Stack ({stack_id}) could not be found.")
        if not resolve_outputs:
            del stack["outputs"]
        return Stack(None, stack, loaded=True)

    def _update(self, stack_id, parameters, **_options):
        try:
            self._backend.call("updateStack", id=stack_id, parameters=parameters)
        except Refused as refusal:
            raise exc.HTTPBadRequest(str(refusal)) from refusal

    def _delete(self, stack_id):
        self._get(stack_id)
        self._backend.call("deleteStack", id=stack_id)
