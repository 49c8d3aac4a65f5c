"""One real control plane for each test process, and a clean `cluster` on it for each test.

USHER_KUBERNETES chooses the version, and USHER_BIN_DIR names a directory of programs to use instead.
"""

import os
from pathlib import Path

import pytest

from app.sandbox.plane import ControlPlane
from app.sandbox.programs import DEFAULT_VERSION
from tests.e2e.harness.browser import browser, page  # noqa: F401
from tests.e2e.harness.cluster import Cluster, SharedScheduler
from tests.e2e.harness.operators import CustomResources
from tests.e2e.harness.sweeper import Sweeper


@pytest.fixture(scope="session")
def plane():
    bin_dir = os.environ.get("USHER_BIN_DIR")
    version = os.environ.get("USHER_KUBERNETES") or DEFAULT_VERSION
    with ControlPlane(version, Path(bin_dir) if bin_dir else None) as plane:
        yield plane


@pytest.fixture(scope="session")
def shared_scheduler(plane):
    return SharedScheduler(plane)


@pytest.fixture(scope="session")
def sweeper(plane):
    return Sweeper(plane.client)


@pytest.fixture
def cluster(plane, shared_scheduler, sweeper):
    cluster = Cluster(plane, shared_scheduler)
    yield cluster
    cluster.stop_programs()
    sweeper.sweep()
    plane.kubelet.resume()


@pytest.fixture
def custom(cluster):
    resources = CustomResources(cluster.client)
    yield resources
    resources.remove_all()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Every scenario ends by checking that Usher came through it sound, and a failure shows the logs."""
    cluster = item.funcargs.get("cluster")
    if not isinstance(cluster, Cluster):
        return (yield)
    try:
        result = yield
        for usher in cluster.ushers:
            usher.assert_sound()
    except (Exception, pytest.fail.Exception):
        for title, text in cluster.report():
            item.add_report_section("call", title, text)
        raise
    return result
