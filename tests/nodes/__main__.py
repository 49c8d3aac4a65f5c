"""Build the images, and run these tests on a real node. The arguments go to pytest."""

import os
import platform
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from app.sandbox.errors import SandboxError
from tests.nodes import images, isolation, node

_PACKAGES = {
    "buildah": "buildah",
    "containerd": "containerd",
    "ctr": "containerd",
    "debootstrap": "debootstrap",
    "git": "git",
    "ip": "iproute2",
    "nft": "nftables",
    "unshare": "util-linux",
}


def obstacle():
    """Why this machine cannot run a node, if it cannot."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        return "it needs Linux on x86-64"
    if os.geteuid():
        return "a kubelet needs root"
    if missing := sorted({package for program, package in _PACKAGES.items() if not shutil.which(program)}):
        return f"programs are missing. On Debian: apt-get install {' '.join(missing)}"
    isolated = ("unshare", "--net", "--mount", "--pid", "--cgroup", "--fork")
    trials = {
        "this machine allows no new namespaces": (*isolated, "true"),
        "the kernel has no nftables": (*isolated, "nft", "add", "table", "trial"),
        "the kernel has no veth devices": (*isolated, "ip", "link", "add", "type", "veth"),
        f"the checkout lacks the release {images.RELEASE}": ("git", "cat-file", "-e", images.RELEASE),
    }
    for problem, command in trials.items():
        result = subprocess.run(command, cwd=images.ROOT, capture_output=True, text=True)
        if result.returncode:
            return f"{problem} ({result.stderr.strip()})"
    if not any(os.access(f"/sys/fs/cgroup/{each}cgroup.procs", os.W_OK) for each in ("", "memory/")):
        return "/sys/fs/cgroup is read-only, as in an unprivileged container"
    return None


def main():
    if problem := obstacle():
        return f"Cannot run a real node here: {problem}."
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:  # nothing can be fetched later
        node.fetch_programs()
        archives = images.build_all()
    except (SandboxError, subprocess.CalledProcessError) as error:
        return f"Cannot build what the node needs: {error}"
    os.environ[node.ARCHIVES] = os.pathsep.join(map(str, archives))
    pytest = [sys.executable, "-m", "pytest", str(Path(__file__).parent), "--timeout=900"]
    return isolation.run_isolated([*pytest, *sys.argv[1:]])


sys.exit(main())
