"""Namespaces and control groups in which a kubelet can take itself for the owner of the machine."""

import ctypes
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

NODE_IP = "10.200.0.1"
INSIDE = "USHER_NODES_ISOLATED"

_CGROUPS = Path("/sys/fs/cgroup")
_CLONE_NEWCGROUP = 0x02000000
_PRIVATE_DIRECTORIES = ("/run", "/var/lib", "/var/log")
# No namespace covers these. The kubelet is shown the values that it would otherwise set.
_SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1000000,
    "kernel/keys/root_maxbytes": 25000000,
}


def run_isolated(command):
    """Run it and return its status. However it ends, its processes, mounts and networks end with it."""
    groups = [_new_group(mount, own) for mount, own in _hierarchies()]
    unshare = ["unshare", "--net", "--mount", "--uts", "--ipc", "--pid", "--kill-child", "--mount-proc"]
    environment = os.environ | {INSIDE: os.pathsep.join(map(str, groups))}
    child = subprocess.Popen([*unshare, sys.executable, "-m", __name__, *command], env=environment)
    try:
        return child.wait()
    finally:
        child.kill()
        for group in groups:
            _remove(group)


def _hierarchies():
    """Where each hierarchy of control groups is mounted, and this process's group in it."""
    if (_CGROUPS / "cgroup.controllers").exists():
        return [(_CGROUPS, "")]  # in version 2, a group that has processes cannot have controllers below it
    lines = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    found = [(_CGROUPS / (names.removeprefix("name=") or "unified"), own) for _, names, own in lines]
    return [(mount, own.lstrip("/")) for mount, own in found if mount.exists()]


def _new_group(mount, own):
    group = mount / own / f"usher-nodes-{os.getpid()}"
    group.mkdir()
    if (group / "cgroup.clone_children").exists():
        for name in ("cpuset.cpus", "cpuset.mems"):  # in version 1 these start empty
            if (group / name).exists():
                (group / name).write_text((group.parent / name).read_text())
    if (group / "cpu.shares").exists():
        (group / "cpu.shares").write_text("8192")  # what the cluster's programs would have with no group
    return group


def _remove(group):
    deadline = time.monotonic() + 30
    while group.exists() and time.monotonic() < deadline:
        for directory, _, _ in os.walk(group, topdown=False):
            with suppress(OSError):  # busy until its last process has died
                os.rmdir(directory)
        time.sleep(0.05)


def _enter(groups):
    """Make these groups the roots of all that can be seen here."""
    for group in groups:
        (group / "cgroup.procs").write_text("0")
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWCGROUP):
        raise OSError(ctypes.get_errno(), "cannot make a cgroup namespace")
    for line in Path("/proc/self/mounts").read_text().splitlines():
        _, place, kind, options, *_ = line.split()
        if kind in ("cgroup", "cgroup2") and place.startswith(str(_CGROUPS)):
            _run("umount", place)
            _run("mount", "-t", kind, "-o", options, kind, place)
    if (_CGROUPS / "cgroup.controllers").exists():
        (_CGROUPS / "init").mkdir()
        (_CGROUPS / "init/cgroup.procs").write_text("0")
        controllers = (_CGROUPS / "cgroup.controllers").read_text().split()
        (_CGROUPS / "cgroup.subtree_control").write_text(" ".join(f"+{each}" for each in controllers))


def _furnish():
    for directory in _PRIVATE_DIRECTORIES:
        _run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", directory)
    _run("mount", "--make-rshared", "/")  # among this namespace and its pods: unshare has cut it off
    for name, value in _SYSCTLS.items():
        mask = Path("/run", name.replace("/", "."))
        mask.write_text(f"{value}\n")
        _run("mount", "--bind", mask, f"/proc/sys/{name}")
    _run("ip", "link", "set", "lo", "up")
    _run("ip", "address", "add", f"{NODE_IP}/32", "dev", "lo")
    _run("ip", "route", "add", "default", "dev", "lo", "src", NODE_IP)  # a Service's address needs a route


def _run(*command):
    subprocess.run(command, check=True)


def _init(command):
    """As process 1, which must reap the containers' shims."""
    if os.getpid() != 1:
        sys.exit("Run python -m tests.nodes.")
    _enter([Path(group) for group in os.environ[INSIDE].split(os.pathsep)])
    _furnish()
    child = os.spawnv(os.P_NOWAIT, command[0], command)
    while True:
        pid, status = os.wait()
        if pid == child:
            return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    sys.exit(_init(sys.argv[1:]))
