"""Rendering the shipped manifests, and using the rights that they grant."""

import functools
import json
import os
import subprocess
from pathlib import Path

import yaml

from app.sandbox import programs

ROOT = Path(__file__).parents[3]


MANIFESTS = ROOT / "manifests"


LOCAL_FLAGS = ("--kubeconfig", "--extender-listen", "--api-listen")


def kubectl():
    return programs.install("kubectl", [f"kubernetes-client={programs.DEFAULT_VERSION}"]) / "kubectl"


def helm_program():
    return programs.install("helm", ["kubernetes-helm=4"]) / "helm"


def helm(*arguments, values=None, kubeconfig=os.devnull):
    command = [helm_program(), *arguments, "--kubeconfig", kubeconfig, *(["-f", "-"] if values else [])]
    text = values if isinstance(values, str) else json.dumps(values)
    result = subprocess.run(command, input=text, capture_output=True, text=True, timeout=120)
    if result.returncode:
        raise ValueError(result.stderr)
    return result.stdout


@functools.cache
def render(directory):
    result = subprocess.run([kubectl(), "kustomize", directory], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return list(yaml.safe_load_all(result.stdout))


def the(kind, manifests):
    [found] = [manifest for manifest in manifests if manifest["kind"] == kind]
    return found


def overlay(directory, *components):
    """A user's own kustomization of the second scheduler."""
    base, *parts = (
        os.path.relpath(MANIFESTS / name, directory) for name in ("second-scheduler", *components)
    )
    (directory / "kustomization.yaml").write_text(yaml.safe_dump({"resources": [base], "components": parts}))
    return directory


def kubeconfig_of(cluster, account, namespace):
    return cluster.plane.write_kubeconfig(cluster.plane.service_account_token(account, namespace))


def assert_nothing_was_forbidden(usher, scheduler):
    assert "forbidden" not in (usher.log() + scheduler.log()).lower()
