"""What tests do to Magnum behind its API's back."""

import uuid

from magnum import objects
from magnum.api.controllers import v1, versions
from magnum.conductor import utils
from magnum.conductor.handlers import cluster_conductor
from magnum.drivers.common.driver import Driver

from conductor import Conductor, admin_context

NEWEST_VERSION = versions.CURRENT_MAX_VER


def destroy(cluster) -> None:
    template = cluster.cluster_template
    for group in cluster.nodegroups:
        group.destroy()
    cluster.destroy()
    template.destroy()


class Controls:
    def __init__(self, conductor: Conductor, project_id: str):
        self._conductor = conductor
        self._owner = {"project_id": project_id, "user_id": "sandbox"}

    def by_name(self) -> dict:
        exclusive = (
            self.create_cluster,
            self.complete_cluster,
            self.upgrade_cluster,
            self.delete_cluster,
            self.set_cluster_status,
            self.list_groups,
            self.cap_version,
            self.reset,
        )
        return {"sync": self._conductor.request_sync} | {call.__name__: self._exclusively(call) for call in exclusive}

    def _exclusively(self, call):
        def locked(**arguments):
            with self._conductor.lock:
                return call(**arguments)

        return locked

    def create_cluster(self, cluster: dict, template: dict, groups: list[dict]) -> None:
        """Writes the rows itself, as creating a cluster through the API needs Neutron and a discovery service."""
        admin = admin_context()
        kind = {"coe": "kubernetes", "server_type": "vm", "cluster_distro": "fedora-coreos"}
        template_row = objects.ClusterTemplate(admin, **kind, **template, **self._owner)
        template_row.create()
        objects.Cluster(
            admin, cluster_template_id=template_row.uuid, status="CREATE_COMPLETE", **cluster, **self._owner
        ).create()
        row = objects.Cluster.get_by_uuid(admin, cluster["uuid"])
        driver = Driver.get_driver_for_cluster(admin, row)

        for group in groups:
            if group["is_default"]:
                self._add_group(row, group)
        driver.create_cluster(admin, row, row.create_timeout)
        row.save()
        for default_group in row.nodegroups:
            default_group.stack_id = row.stack_id
            default_group.save()

        for group in groups:
            if not group["is_default"]:
                added = self._add_group(row, group)
                driver.create_nodegroup(admin, row, added)
                added.save()

    def _add_group(self, cluster, fields: dict):
        group = objects.NodeGroup(
            admin_context(),
            uuid=str(uuid.uuid4()),
            cluster_id=cluster.uuid,
            project_id=cluster.project_id,
            status="CREATE_COMPLETE",
            **fields,
        )
        group.create()
        return group

    def complete_cluster(self, cluster: str) -> None:
        """Lets the driver record what it knows of the booted servers, such as their addresses."""
        admin = admin_context()
        row = utils.retrieve_cluster(admin, cluster)
        Driver.get_driver_for_cluster(admin, row).update_cluster_status(admin, row)

    def upgrade_cluster(self, cluster: str, image: str, kube_tag: str) -> None:
        """Adds a template with this image, and calls the conductor as the API does for `coe cluster upgrade`."""
        admin = admin_context()
        row = utils.retrieve_cluster(admin, cluster)
        former = row.cluster_template
        kept = {key: former[key] for key in ("coe", "server_type", "cluster_distro", "driver")}
        labels = former.labels | {"kube_tag": kube_tag}
        template = objects.ClusterTemplate(admin, name=kube_tag, image_id=image, labels=labels, **kept, **self._owner)
        template.create()
        cluster_conductor.Handler().cluster_upgrade(admin, row, template, 1, row.default_ng_worker)
        former.destroy()
        self._conductor.request_sync()

    def delete_cluster(self, cluster: str) -> str:
        row = utils.retrieve_cluster(admin_context(), cluster)
        destroy(row)
        return row.uuid

    def set_cluster_status(self, cluster: str, status: str) -> None:
        row = utils.retrieve_cluster(admin_context(), cluster)
        row.status = status
        row.save()
        if status.endswith("_IN_PROGRESS"):
            self._conductor.held.add(row.uuid)
        else:
            self._conductor.held.discard(row.uuid)

    def list_groups(self, cluster: str) -> list[dict]:
        return [
            {
                "uuid": group.uuid,
                "cluster": group.cluster_id,
                "name": group.name,
                "count": group.node_count,
                "status": group.status,
                "statusReason": group.status_reason,
                "imageId": group.image_id,
                "flavor": group.flavor_id,
                "role": group.role,
                "labels": group.labels,
                "dockerVolumeSize": group.docker_volume_size,
                "minNodeCount": group.min_node_count,
                "maxNodeCount": group.max_node_count,
            }
            for group in utils.retrieve_cluster(admin_context(), cluster).nodegroups
        ]

    def cap_version(self, version: str) -> None:
        versions.CURRENT_MAX_VER = version
        v1.MAX_VER_STR = f"{versions.Version.service_string} {version}"
        v1.MAX_VER = versions.Version({}, None, None, from_string=version)

    def reset(self) -> None:
        for cluster in objects.Cluster.list(admin_context()):
            destroy(cluster)
        self._conductor.held.clear()
        self.cap_version(NEWEST_VERSION)
