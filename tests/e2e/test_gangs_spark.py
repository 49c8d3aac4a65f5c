"""The Spark recipes under the real `spark-submit`, which `pip install pyspark` brings. It needs Java.

    USHER_SPARK_SUBMIT=$(which spark-submit) pytest tests/e2e/test_gangs_spark.py

No container runs, so in cluster mode the driver's part is played by a local driver that names its pod.
"""

import os
from pathlib import Path

import pytest

from app.sandbox.process import LOOPBACK
from tests.e2e.harness.gangs import RECIPES, History, named, placeholders, starts_with_one_more_core
from tests.e2e.harness.usher import queue, queues_file

SPARK_SUBMIT = os.environ.get("USHER_SPARK_SUBMIT", "")
pytestmark = pytest.mark.skipif(not SPARK_SUBMIT, reason="USHER_SPARK_SUBMIT is not set")

PROGRAM = "import time, pyspark; context = pyspark.SparkContext(); time.sleep(300)"


@pytest.fixture
def submit(cluster, tmp_path):
    cluster.start_usher(queues_file(queue("batch")))
    (program := tmp_path / "job.py").write_text(PROGRAM)
    path = f"{Path(SPARK_SUBMIT).parent}:{os.environ['PATH']}"
    env = {"KUBECONFIG": str(cluster.plane.kubeconfig), "SPARK_LOCAL_IP": LOOPBACK, "PATH": path}

    def run(mode, settings):
        settings = {
            "spark.executor.instances": 3,
            "spark.kubernetes.container.image": "spark",
            "spark.kubernetes.submission.waitAppCompletion": "false",
            "spark.ui.enabled": "false",
            **({"spark.driver.host": LOOPBACK} if mode == "client" else {}),
            **settings,
        }
        command = [
            SPARK_SUBMIT,
            "--master",
            f"k8s://{cluster.plane.url}",
            "--deploy-mode",
            mode,
            "--name",
            "job",
        ]
        command += [f"--conf={key}={value}" for key, value in settings.items()]
        process = cluster.plane.run([*command, f"local://{program}" if mode == "cluster" else program], env)
        cluster.processes.append(process)
        process.wait_until(lambda: any("exec" in name or mode == "cluster" for name in pod_names(cluster)))

    return run


def pod_names(cluster):
    return [pod["metadata"]["name"] for pod in named(cluster, "job")]


def memory(cluster):
    return {pod["spec"]["containers"][0]["resources"]["requests"]["memory"] for pod in named(cluster, "job")}


def test_cluster_mode(cluster, submit):
    history = History(cluster)
    cluster.add_node("n", 3)
    submit("cluster", {"spark.kubernetes.driver.podTemplateFile": RECIPES / "spark-driver.yaml"})
    starts_with_one_more_core(cluster, "job", 4, present=1)
    (driver,) = named(cluster, "job")
    other = cluster.add_pod("other", queue="root.batch")
    as_the_driver = {
        "spark.kubernetes.executor.podTemplateFile": RECIPES / "spark-executor.yaml",
        "spark.kubernetes.driver.pod.name": driver["metadata"]["name"],
        "spark.app.id": driver["metadata"]["labels"]["spark-app-selector"],
        "spark.kubernetes.memoryOverheadFactor": 0.4,  # which the submission passes on for Python
    }
    submit("client", as_the_driver)
    cluster.wait_bound_count(4, "job", settle=0)
    assert memory(cluster) == {"1433Mi"}
    assert len(history.placeholders()) == 3 and not placeholders(cluster) and not cluster.node_of(other)


def test_client_mode(cluster, submit):
    cluster.add_node("n", 2)
    submit("client", {"spark.kubernetes.executor.podTemplateFile": RECIPES / "spark-client-executor.yaml"})
    starts_with_one_more_core(cluster, "job", 3)
    assert memory(cluster) <= {"1408Mi", "1433Mi"}
