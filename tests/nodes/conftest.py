import os

import pytest

from tests.nodes import images, isolation
from tests.nodes.cluster import Cluster
from tests.nodes.node import LOGS, Node


@pytest.fixture(scope="session")
def node():
    if isolation.INSIDE not in os.environ:
        pytest.exit("These tests would change this machine. Run them with make test-nodes.", 2)
    with Node() as node:
        try:
            node.boot()
            yield node
        finally:
            node.save_logs(images.CACHE / "logs/last")


@pytest.fixture
def cluster(node, request):
    """The node, which is left with no tenants."""
    cluster = Cluster(node.client)
    yield cluster
    (LOGS / "events.log").write_text(cluster.kubectl("events", "--all-namespaces"))
    node.save_logs(images.CACHE / "logs" / request.node.name)
    print(cluster.kubectl("get", "pods", "--all-namespaces"))
    cluster.kubectl("delete", "deployments,pods", "--all", "--cascade=foreground")
