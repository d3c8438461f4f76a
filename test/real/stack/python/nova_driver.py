"""Nova's virt driver. It writes each server's disk, and has the hypervisor in ../hypervisor.ts run the server."""

from pathlib import Path

import requests
from nova import block_device
from nova.compute import power_state, task_states
from nova.image import glance
from nova.virt import driver, fake, hardware
from oslo_config import cfg

import disks

HYPERVISOR = "http://127.0.0.1:7000"


def call(action: str, instance, **details):
    reply = requests.post(f"{HYPERVISOR}/{action}", json={"id": instance.uuid, **details}, timeout=120)
    reply.raise_for_status()
    return reply.json()


def local_disk_of(instance) -> Path:
    return Path(cfg.CONF.instances_path, instance.uuid)


def is_rebuilding(instance) -> bool:
    return instance.task_state in task_states.rebuild_states


class NamespaceDriver(fake.FakeDriver):
    """The base class keeps the host's inventory and the list of its servers."""

    def get_host_ip_addr(self):
        return "127.0.0.1"

    def spawn(self, context, instance, image_meta, injected_files, admin_password, allocations, network_info=None,
              block_device_info=None, power_on=True, accel_info=None):
        root_volume = block_device.get_root_bdm(driver.block_device_info_get_mapping(block_device_info))
        if root_volume:
            disk = Path(root_volume["connection_info"]["data"]["device_path"])
        else:
            disk = local_disk_of(instance)
            disks.write_image(disk, lambda file: glance.API().download(context, instance.image_ref, data=file))
        ports = [{"mac": vif["address"], "address": ip["address"]} for vif in network_info for ip in vif.fixed_ips()]
        super().spawn(context, instance, image_meta, injected_files, admin_password, allocations, network_info)
        image_id = instance.image_ref or instance.system_metadata.get("image_base_image_ref", "")
        call("define", instance, name=instance.hostname, imageId=image_id, disk=str(disk), ports=ports,
             userData=instance.user_data or "")
        if power_on:
            call("start", instance)

    def destroy(self, context, instance, *args, **kwargs):
        call("erase" if is_rebuilding(instance) else "remove", instance)
        disks.erase(local_disk_of(instance))
        super().destroy(context, instance, *args, **kwargs)

    def power_off(self, instance, timeout=0, retry_interval=0):
        call("stop", instance, cause="rebuild" if is_rebuilding(instance) else "stop")

    def power_on(self, context, instance, *args, **kwargs):
        call("start", instance)

    def reboot(self, context, instance, *args, **kwargs):
        call("stop", instance, cause="reboot")
        call("start", instance)

    def get_info(self, instance, use_cache=True):
        super().get_info(instance)  # It raises for a server that this host lacks.
        return hardware.InstanceInfo(state=power_state.RUNNING if call("isOn", instance) else power_state.SHUTDOWN)

    def get_console_output(self, context, instance):
        return call("console", instance)
