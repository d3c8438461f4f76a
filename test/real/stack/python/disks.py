"""A disk is a folder, and an image is a tar file of what a new disk holds."""

import io
import shutil
import tarfile
from pathlib import Path


def write_image(disk: Path, download) -> None:
    """Replaces the disk's contents with the image that `download` writes to the file it is given."""
    image = io.BytesIO()
    download(image)
    image.seek(0)
    erase(disk)
    (disk / "root").mkdir(parents=True)
    with tarfile.open(fileobj=image) as archive:
        archive.extractall(disk / "root")


def erase(disk: Path) -> None:
    shutil.rmtree(disk, ignore_errors=True)
