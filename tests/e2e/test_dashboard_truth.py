"""The page, the commands and the metrics against the API server's own pods and nodes, and in real trouble."""

import json
import re
import subprocess
from collections import Counter

from playwright.sync_api import expect

from app.model import names
from app.model.quantity import parse_quantity
from app.sandbox import build
from tests.e2e.harness.browser import open_view, row
from tests.e2e.harness.usher import USHER, queue, queues_file
from tests.e2e.harness.waiting import eventually

GPU = "nvidia.com/gpu"
RESOURCES = ("cpu", "memory", GPU)


def configure(cluster, text):
    cluster.client.apply(
        build.manifest("ConfigMap", "yunikorn-configs", "default", data={"queues.yaml": text})
    )


def command(usher, *arguments):
    return subprocess.run(
        [USHER, *arguments, "--url", usher.api_url], capture_output=True, text=True, check=True
    )


def metric(usher, series):
    return float(re.search(rf"^{re.escape(series)} (.*)", usher.http.get("/metrics").text, re.M)[1])


def requested(pods, name):
    return sum(
        parse_quantity(name, pod["spec"]["containers"][0]["resources"].get("requests", {}).get(name, 0))
        for pod in pods
    )


def offered(nodes, name):
    return sum(parse_quantity(name, node["status"]["allocatable"].get(name, 0)) for node in nodes)


def taints(node):
    return {taint["key"] for taint in node["spec"].get("taints", [])}


def figures(locator, name=""):
    """The amounts in an element's text, in order."""
    return [
        parse_quantity(name, each)
        for each in re.findall(r"(?<![\w.])[\d.]+(?:[KMG]i)?", locator.inner_text())
    ]


def test_every_total_on_the_page_agrees_with_the_api_server(page, cluster):
    for name in ("a", "b", "down-0", "down-1", "cordoned"):
        cluster.add_node(name, cpu=8, memory="16Gi", resources={GPU: 2})
    configure(cluster, json.dumps(queues_file(queue("ml", max=4), queue("web"))))
    usher = cluster.start_usher()
    # No kubelet sends heartbeats, so the grace period outlasts the test, and two nodes report ill health.
    cluster.start_controllers("daemonset", "nodelifecycle", args=["--node-monitor-grace-period=1h"])
    cluster.create(build.daemon_set("agent", cpu=0.25, memory="256Mi"))
    cluster.wait_bound_count(5, "agent", settle=0)
    cluster.add_pods("train", 6, 1, memory="1Gi", queue="root.ml", app="train", resources={GPU: 1})
    cluster.add_pods("web", 2, 0.5, memory="512Mi", queue="root.web", app="web")
    cluster.add_pod("lost", 2, memory="2Gi", queue="root.missing")
    cluster.add_pod("theirs", 1.5, memory="1Gi", scheduler="other", node="down-0", resources={GPU: 1})
    cluster.add_pod("theirs-waiting", 3, scheduler="other")
    cluster.add_pod("plain-and-huge", 64, scheduler="default-scheduler")
    cluster.wait_bound(cluster.add_pod("done", queue="root.web", app="web"), "web-0", "web-1")
    cluster.finish("done")
    cluster.wait_bound_count(4, "train", settle=0)
    for name in ("down-0", "down-1"):
        cluster.client.patch(
            "Node", f"{name}/status", {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
        )
    cluster.client.patch("Node", "cordoned", {"spec": {"unschedulable": True}})
    eventually(lambda: sum(bool(taints(node)) for node in cluster.client.items("Node")) == 3)

    nodes = cluster.client.items("Node")
    usable = [node for node in nodes if not taints(node)]
    pods = [pod for pod in cluster.pods() if pod["status"]["phase"] != "Succeeded"]
    running = [pod for pod in pods if pod["spec"].get("nodeName")]
    waiting = [pod for pod in pods if not pod["spec"].get("nodeName")]

    def of(pods, *queues):
        return [pod for pod in pods if pod["metadata"].get("labels", {}).get(names.QUEUE) in queues]

    def applications(*queues):
        return len({pod["metadata"]["labels"].get(names.APP_ID) for pod in of(pods, *queues)})

    rows = {"root": ("root.ml", "root.web"), "ml": ("root.ml",), "web": ("root.web",)}
    rows |= {"Rejected pods": ("root.missing",), "Pods in no queue": (None,)}
    assert (len(running), len(waiting), len(usable)) == (12, 5, 2)

    def overview_agrees():
        tiles = page.locator(".tile")
        assert figures(tiles.nth(0))[:3] == [
            len(each) for each in (running, of(running, *rows["root"]), of(running, None))
        ]
        parts = (waiting, of(waiting, *rows["root"]), of(waiting, "root.missing"), of(waiting, None))
        assert figures(tiles.nth(1))[:4] == [len(each) for each in parts]
        assert "5\n2 usable, 2 not ready, 1 cordoned" in tiles.nth(2).inner_text()
        assert figures(tiles.nth(0))[3:] == [applications("root.ml", "root.web", "root.missing")]
        assert "0 holds, 0 reservations" in tiles.nth(2).inner_text()  # `train` lacks quota, not nodes
        assert figures(tiles.nth(3)) == [len(cluster.client.items("Event", fieldSelector="reason=Preempted"))]
        legends = page.locator(".card:has(.plot) .legend")
        assert figures(legends.nth(0)) == [len(running), len(waiting)]
        for column, name in enumerate(RESOURCES, 1):
            expected = [requested(running, name), requested(waiting, name), offered(usable, name)]
            assert figures(legends.nth(column), name) == expected
            for title, queues in rows.items():
                cells = (
                    page.get_by_role("row")
                    .filter(has=page.locator(".branch", has_text=re.compile(f"^{title}")))
                    .locator("td")
                )
                assert figures(cells.nth(column), name)[0] == requested(of(running, *queues), name)
                assert figures(cells.last) == [len(of(waiting, *queues))]
                if None not in queues:
                    assert figures(cells.nth(-2)) == [applications(*queues)]
                if title == "root":
                    assert figures(cells.nth(column), name)[1:] == [
                        offered(nodes, name),
                        offered(usable, name),
                    ]
        return True

    page.goto(usher.api_url)
    expect(page.locator(".tile")).to_have_count(4)
    eventually(overview_agrees)
    open_view(page, "Waiting")
    expect(page.locator("tbody td:first-child a")).to_have_count(len(waiting))
    assert sorted(page.locator("tbody td:first-child a").all_inner_texts()) == sorted(
        f"default/{pod['metadata']['name']}" for pod in waiting
    )
    open_view(page, "Nodes")
    expect(row(page, "not ready")).to_have_count(2)
    for node in nodes:
        here = [pod for pod in running if pod["spec"]["nodeName"] == node["metadata"]["name"]]
        cells = (
            page.get_by_role("row")
            .filter(has=page.get_by_role("link", name=node["metadata"]["name"], exact=True))
            .locator("td")
        )
        for column, name in enumerate(RESOURCES, 1):
            assert figures(cells.nth(column), name) == [requested(here, name), offered([node], name)]
        assert figures(cells.nth(4)) == [len(here)]

    counts = Counter()
    for state, number in re.findall(
        r'^usher_pods\{part="\w+",state="(\w+)"\} (.*)', usher.http.get("/metrics").text, re.M
    ):
        counts[state] += float(number)
    assert counts == {"running": len(running), "waiting": len(waiting), "starting": 0}
    assert metric(usher, 'usher_usable_capacity{resource="cpu"}') == offered(usable, "cpu")
    assert "2 not ready, 1 cordoned. Usable: cpu 16" in command(usher, "nodes").stdout
    assert re.search(r"\(in no queue\) +2 +cpu +\S+ +2.75 ", command(usher, "queues").stdout)


def test_the_stock_schedulers_own_preemption_is_listed_and_its_victim_says_so(page, cluster):
    cluster.add_node("a", cpu=2)
    usher = cluster.start_usher(queues_file(queue("ml")))
    cluster.wait_running(cluster.add_pod("low", 2, queue="root.ml"))
    cluster.kubelet.linger("low")
    cluster.add_pod("urgent", 2, scheduler="default-scheduler", priority=1000)
    page.goto(f"{usher.api_url}/#preemptions")
    expect(row(page, "default/low")).to_contain_text(re.compile("Scheduler.*for default/urgent"))
    page.get_by_role("link", name="default/low").click()
    expect(page.locator(".verdict .badge")).to_have_text("Evicted")
    cluster.kubelet.release("low")
    cluster.wait_bound("urgent")
    told = command(usher, "explain", "default/low").stdout
    assert re.match(r"default/low was evicted \S+ ago: preempted by .* for default/urgent", told)
    assert metric(usher, 'usher_evictions_total{cause="scheduler"}') == 1


def test_real_trouble_gets_a_banner_and_the_banner_goes_with_it(page, cluster):
    cluster.add_node("a", cpu=8)
    sound = json.dumps(queues_file(queue("ml", max=16)))
    configure(cluster, sound)
    usher = cluster.start_usher()
    cluster.wait_bound(cluster.add_pod("first", queue="root.ml"))
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(usher.api_url)
    status, alert = page.get_by_role("status"), page.get_by_role("alert", include_hidden=True)
    expect(status).to_have_text("Live")

    cluster.scheduler.process.freeze()
    stuck = cluster.add_pods("stuck", 7, queue="root.ml")
    configure(cluster, json.dumps(queues_file(queue("ml", max={"cpus": 8, "memory": 16, "vcore": 16}))))
    expect(alert.get_by_role("listitem")).to_have_text(
        [re.compile("cpus.*did you mean"), re.compile("memory.*16.*under a megabyte")]
    )
    assert metric(usher, "usher_configuration_warnings") == 2
    configure(cluster, json.dumps(queues_file(*(queue(f"q{n}", max={"vcore": f"x{n}"}) for n in range(20)))))
    refused = alert.locator(".banner", has_text="the last good queues stay in force")
    expect(refused.get_by_role("listitem")).to_have_text(
        [re.compile("is not a quantity")] * 5 + ["and 15 more"]
    )
    configure(cluster, sound)

    expect(alert).to_have_text(re.compile("^Scheduler: Nothing is being bound: .* 7 pods"))
    expect(status).to_have_text("Unhealthy")
    expect(page.get_by_text("Nothing is blocked")).to_have_count(0)
    assert metric(usher, "usher_neglected_pods") == 7
    assert not usher.get("/ws/v1/scheduler/healthcheck")["Healthy"]
    told = command(usher, "explain", "default/stuck-0")
    assert "Check that kube-scheduler runs" in told.stdout and "nothing is being bound" in told.stderr
    cluster.scheduler.process.thaw()
    cluster.wait_bound(stuck)
    expect(status).to_have_text("Live")

    page.goto(f"{usher.api_url}/#nodes?pod=default/first")
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("it is bound to a")
    for frozen, cause in [
        (cluster.plane.api_server, "lost sight of the cluster"),
        (usher.process, "does not answer"),
    ]:
        frozen.freeze()
        expect(dialog.locator(".banner")).to_contain_text(
            re.compile(rf"{cause}\. These figures are from .*ago")
        )
        expect(dialog.locator(".banner")).to_be_in_viewport()
        expect(dialog.locator(".stale")).to_contain_text("it is bound to a")
        if frozen is not usher.process:
            assert re.search(r"these figures are \d+ s old", command(usher, "queues").stderr)
        frozen.thaw()
        expect(dialog.locator(".banner")).to_have_count(0)
