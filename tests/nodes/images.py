"""The images that the node runs, built with no registry and kept under a digest of their inputs."""

import hashlib
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from app.config.settings import Settings
from app.sandbox import programs

ROOT = Path(__file__).parents[2]
CACHE = programs.cache_directory() / "nodes"
RELEASE = "2550215"

BASE = "localhost/base:bookworm"
PAUSE = Settings().placeholder_image
SCHEDULER = f"registry.k8s.io/kube-scheduler:v{programs.DEFAULT_VERSION}"
USHER = "localhost/kube-usher:current"
RELEASED_USHER = f"localhost/kube-usher:{RELEASE}"

_AUTHORITIES = "/etc/ssl/certs/ca-certificates.crt"
_USHER_INPUTS = ("Dockerfile", "pyproject.toml", "constraints.txt", "app")


def build_all():
    """The archives of every image."""
    base = _base()
    scheduler = f"FROM {BASE}\nCOPY kube-scheduler /usr/local/bin/"
    pause = f'FROM {BASE}\nUSER 65535:65535\nENTRYPOINT ["sleep", "infinity"]'
    sources = [file for name in _USHER_INPUTS for file in _files(ROOT / name)]
    return [
        _archive(PAUSE, base + pause, None, pause),
        _archive(SCHEDULER, base + scheduler + SCHEDULER, programs.control_plane_programs(), scheduler),
        _archive(USHER, base + "".join(f"{file}{_digest(file.read_bytes())}" for file in sources), ROOT),
        _archive(RELEASED_USHER, base + RELEASE, released_source()),
    ]


def released_source():
    directory = CACHE / RELEASE
    if not directory.exists():
        partial = tempfile.mkdtemp(dir=CACHE)
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", RELEASE])
        subprocess.run(["tar", "-xC", partial], input=archive, check=True)
        Path(partial).rename(directory)
    return directory


def _base():
    """The id of a Debian with Python, which stands in for `python:3.11-slim`."""
    done, tree = CACHE / "base.id", CACHE / "debian"
    if not done.exists():
        shutil.rmtree(tree, ignore_errors=True)
        tree.mkdir(parents=True)
        packages = "--include=python3,python3-venv,ca-certificates"
        _run("debootstrap", "--variant=minbase", packages, "bookworm", tree)
        _import_base(tree, done)
    return done.read_text()


def _import_base(tree, done):
    for unused in ("var/cache/apt", "var/lib/apt/lists", "usr/share/doc", "usr/share/locale", "dev"):
        shutil.rmtree(tree / unused)
    # Whatever lets this machine reach a package index must let the builds reach it too.
    if Path(_AUTHORITIES).exists():
        shutil.copy(_AUTHORITIES, f"{tree}{_AUTHORITIES}")
    (tree / "etc/pip.conf").write_text(f"[global]\ncert = {_AUTHORITIES}\n")
    recipe = "FROM scratch\nCOPY . /\nENV PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
    _buildah("bud", "--tag", BASE, "--iidfile", done, "--file=-", tree, text=recipe)
    shutil.rmtree(tree)


def _archive(name, inputs, context, recipe=None):
    prefix = _digest(name.encode())
    archive = CACHE / f"{prefix}-{_digest(inputs.encode())}.tar"
    if not archive.exists():
        print(f"Building {name}", file=sys.stderr)
        for outdated in CACHE.glob(f"{prefix}-*"):
            outdated.unlink()
        options = ["--file=-"] if recipe else ["--layers", f"--build-arg=BASE={BASE}"]
        with tempfile.TemporaryDirectory() as empty:
            _buildah("bud", "--pull-never", "--tag", name, *options, context or empty, text=recipe)
        partial = archive.with_suffix(".partial")
        _buildah("push", name, f"docker-archive:{partial}:{name}")
        partial.rename(archive)
    return archive


def _buildah(*arguments, text=None):
    storage = ["--root", CACHE / "storage", "--runroot", CACHE / "run", "--storage-driver=overlay"]
    _run("env", "BUILDAH_ISOLATION=chroot", "buildah", *storage, *arguments, text=text)


def _run(*command, text=None):
    """Whatever it mounts is gone when it ends."""
    subprocess.run(["unshare", "--mount", *command], input=text, text=True, check=True)


def _files(path):
    found = sorted(path.rglob("*")) or [path]
    return [file for file in found if file.is_file() and "__pycache__" not in file.parts]


def _digest(data):
    return hashlib.sha256(data).hexdigest()[:12]
