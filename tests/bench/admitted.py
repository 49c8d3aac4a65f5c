"""Pods from their creation to their bind, with admission, the policy and gates on, as the chart installs."""

import time
from contextlib import ExitStack, contextmanager

from app.sandbox.client import ignoring, path_of
from app.sandbox.process import LOOPBACK, free_port
from tests.bench import workloads
from tests.bench.plane import PATIENCE, QUEUES, scheduler_for, watch_binds
from tests.e2e.harness import admission
from tests.e2e.harness.waiting import eventually

HOOKS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "ValidatingAdmissionPolicyBinding")


def admitted(rig):
    rig.have_nodes(rig.scaled(500, workloads.GROUP_SIZE))
    client, count = rig.plane.client, rig.scaled(2000)
    for _ in rig.each_run():
        for arm in ("stock", "usher"):
            with ExitStack() as running:
                usher = running.enter_context(_admitting(rig)) if arm == "usher" else None
                running.enter_context(scheduler_for(rig, usher))
                binds = watch_binds(rig, count + 1)
                client.create(workloads.plain(count, QUEUES))  # its bind shows that the scheduler is up
                binds.get(timeout=PATIENCE)
                if usher:
                    running.enter_context(usher.profiled())
                started = time.monotonic()
                client.create_all(workloads.plain(index, QUEUES) for index in range(count))
                last = max(binds.get(timeout=PATIENCE).at for _ in range(count))
            yield f"admitted.{arm}.rate", count / (last - started)
            rig.delete_pods()


@contextmanager
def _admitting(rig):
    plane, port = rig.plane, free_port()
    for manifest in admission.manifests(port):
        with ignoring(409):
            plane.client.create(manifest)
    kubeconfig = plane.write_kubeconfig(plane.service_account_token("usher", "usher"))
    args = ["--admission-listen", f"{LOOPBACK}:{port}", "--own-pods-only"]
    try:
        with rig.usher(workloads.tree(QUEUES), "admitted", kubeconfig, args, NAMESPACE="usher") as usher:
            eventually(lambda: admission.is_called(plane), what="the API server to call the webhook")
            yield usher
    finally:
        for kind in HOOKS:
            plane.client.request("DELETE", path_of(kind))
        eventually(lambda: not admission.is_called(plane), what="the API server to drop the webhook")
