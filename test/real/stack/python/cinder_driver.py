"""Cinder's volume driver, which keeps each volume in a folder."""

from pathlib import Path

from cinder.volume import driver
from oslo_config import cfg

import disks


def folder_of(volume) -> Path:
    return Path(cfg.CONF.state_path, "volumes", volume.id)


class FolderDriver(driver.VolumeDriver):
    def _nothing_to_do(self, *args, **kwargs):
        pass

    check_for_setup_error = create_export = ensure_export = remove_export = terminate_connection = _nothing_to_do

    def create_volume(self, volume):
        folder_of(volume).mkdir(parents=True)

    def delete_volume(self, volume):
        disks.erase(folder_of(volume))

    def copy_image_to_volume(self, context, volume, image_service, image_id, disable_sparse=False):
        disks.write_image(folder_of(volume), lambda file: image_service.download(context, image_id, file))

    def clone_image(self, context, volume, image_location, image_meta, image_service):
        # Cinder's own way would inspect the image with qemu-img first.
        self.copy_image_to_volume(context, volume, image_service, image_meta["id"])
        return None, True

    def initialize_connection(self, volume, connector, **kwargs):
        return {"driver_volume_type": "local", "data": {"device_path": str(folder_of(volume))}}

    def get_volume_stats(self, refresh=False):
        return {
            "volume_backend_name": "folders",
            "vendor_name": "node-rollout",
            "driver_version": "1",
            "storage_protocol": "iSCSI",
            "total_capacity_gb": 10000,
            "free_capacity_gb": 10000,
        }
