"""A real file system that is small enough to fill. A user other than root mounts it with sudo."""

import os
import subprocess
from contextlib import contextmanager, suppress


@contextmanager
def small_disk(path, mebibytes):
    path.mkdir()
    _as_root("mount", "-t", "tmpfs", "-o", _options(mebibytes), "tmpfs", path)
    try:
        yield path
    finally:
        _as_root("umount", "--lazy", path)


def resize(path, mebibytes):
    _as_root("mount", "-o", f"remount,size={mebibytes}m", path)


def fill(path):
    """Takes every byte that is left, and returns the file that holds them."""
    with (path / "ballast").open("wb", buffering=0) as file, suppress(OSError):
        while True:
            file.write(bytes(2**20))
    return path / "ballast"


def _options(mebibytes):
    return f"size={mebibytes}m,mode=700,uid={os.getuid()},gid={os.getgid()}"


def _as_root(*command):
    subprocess.run([*(["sudo"] if os.geteuid() else []), *command], check=True)
