"""Run Python in Linux namespaces of its own, as a container does. Nothing outside the process changes."""

import shutil
import subprocess

import pytest
from engine import finish, start_python

_BIND_CGROUPS = 'mount --bind "$0" /sys/fs/cgroup && exec "$@"'


def run_contained(options, code, cgroups=None, **environment):
    """`options` are those of `unshare`. `cgroups` is a folder to show in place of the control groups."""
    launcher = ["unshare", *options, *(["sh", "-c", _BIND_CGROUPS, str(cgroups)] if cgroups else [])]
    if not shutil.which("unshare") or subprocess.run([*launcher, "true"], capture_output=True).returncode:
        pytest.skip("needs user namespaces")
    unset = [f"--unset={name}" for name, value in environment.items() if value is None]
    return finish(start_python(code, launcher=[*launcher, "env", *unset], **environment))
