"""The series, and the shipped rules and dashboard, checked with the real promtool."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from app.web.api.metrics import routes
from tests.core.world import queue
from tests.web.api.served import Served, busy_cluster

ROOT = Path(__file__).parents[3]
ALERTS = ROOT / "manifests/monitoring/alerts.yaml"
RULES = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]
PANELS = json.loads(ALERTS.with_name("grafana.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel["targets"]]

# For each alert: series that set it off, with a sample a minute, and the labels that it then has.
TROUBLE = {
    "UsherNotScheduling": ({'usher_ready{job="usher"}': "0x60", 'usher_leading{job="usher"}': "1x60"}, {}),
    "UsherNothingBound": ({"usher_neglected_pods": "7x60"}, {}),
    "UsherConfigurationDoubtful": ({"usher_configuration_warnings": "1x60"}, {}),
    "UsherNodesNotReady": ({'usher_nodes{state="not_ready"}': "2x60"}, {}),
    "UsherTaskDied": ({"usher_dead_tasks": "1x60"}, {}),
    "UsherWatchStale": ({'usher_watch_stale{watch="pods"}': "1x60"}, {"watch": "pods"}),
    "UsherConfigurationRefused": ({"usher_configuration_valid": "0x60"}, {}),
    "UsherInternalError": ({"usher_drift_repairs_total": "0x40 1x20", "usher_core_errors_total": "0x60"}, {}),
    "UsherSlowWebhooks": (
        {
            f'usher_webhook_duration_seconds_bucket{{verb="filter",le="{le}"}}': f"0+{rate}x60"
            for le, rate in (("0.25", 9), ("1.0", 10), ("+Inf", 10))
        },
        {"verb": "filter"},
    ),
    "UsherHoldsLapsing": ({'usher_lapsed_holds_total{cause="refused"}': "0+60x60"}, {"cause": "refused"}),
    "UsherPodsCannotStart": ({'usher_waiting_pods{reason="Unplaced"}': "1x60"}, {"reason": "Unplaced"}),
    "UsherQueuePaused": ({'usher_waiting_pods{reason="QueuePaused"}': "1x60"}, {}),
    "UsherUsageHistoryUnsaved": (
        {'usher_usage_history_unsaved{cause="damaged"}': "1x60"},
        {"cause": "damaged"},
    ),
    "UsherQueueStarved": (
        {
            f'yunikorn_queue_resource{{queue="q",resource="vcore",state="{state}"}}': f"{amount}x60"
            for state, amount in (("allocated", 1), ("pending", 1), ("guaranteed", 2))
        },
        {"queue": "q", "resource": "vcore"},
    ),
}


def promtool(*arguments, **options):
    if not shutil.which("promtool"):  # conda-forge's prometheus comes without it
        pytest.skip("promtool is not on the PATH: install your system's promtool or prometheus package")
    result = subprocess.run(["promtool", *arguments], capture_output=True, text=True, **options)
    return result.returncode, result.stdout + result.stderr


def scrape(world):
    lines = world.request("/metrics").text.splitlines()
    pairs = [line.rsplit(" ", 1) for line in lines if not line.startswith("#")]
    assert len(dict(pairs)) == len(pairs), "a series stands twice"
    return {series: float(value) for series, value in pairs}


@pytest.fixture(scope="module")
def world():
    world = busy_cluster()
    world.status.watches = [Watch()]
    return world


class Watch:
    name, synced, stale, silent_for, relists, errors, skipped = "pods", True, False, 1.5, 2, 3, 0


def test_the_series_tell_what_happened(world):
    world.status.counters.observe_webhook("filter", 0.002)
    expected = {
        'yunikorn_queue_resource{queue="root.org.ml",resource="vcore",state="allocated"}': 2000,
        'yunikorn_queue_resource{queue="root.org.ml",resource="vcore",state="guaranteed"}': 1000,
        'yunikorn_queue_app{queue="root.org.ml",state="running"}': 1,
        'yunikorn_queue_app_total{queue="root.org.etl",state="completed"}': 1,
        'yunikorn_root_org_ml_queue_container_total{state="allocated"}': 2,
        'yunikorn_scheduler_application_submission_total{result="rejected"}': 1,
        'yunikorn_scheduler_node{state="draining"}': 1,
        'yunikorn_scheduler_vcore_node_usage_total{range="(70%,80%]"}': 1,
        'usher_webhook_duration_seconds_bucket{le="0.001",verb="filter"}': 0,
        'usher_webhook_duration_seconds_bucket{le="0.0025",verb="filter"}': 1,
        'usher_pod_wait_seconds_count{queue="root.org.ml"}': 2,
        'usher_waiting_pods{reason="OverQuota"}': 2,
        'usher_evictions_total{cause="required_node"}': 1,
        'usher_watch_errors_total{watch="pods"}': 3,
    }
    series = scrape(world)
    assert {name: series.get(name) for name in expected} == expected


def test_labels_are_bounded(monkeypatch):
    monkeypatch.setattr(routes, "MAX_QUEUES", 4)
    world = Served(queue("a-b"), queue("a_b"), placementrules=[{"name": "provided", "create": True}]).node(
        "n"
    )
    pods = [world.pod(f"p{i}", 1, f"q{i}", resources={f"example.com/made-up-{i}": 1}) for i in range(3)]
    series = scrape(world.settle())
    assert not [name for name in series if "made-up" in name or "root.q1" in name]
    assert series["usher_unreported_queues"] == 2
    world.delete(*pods)
    assert not [name for name in scrape(world.run(60)) if "root.q" in name]
    assert not world.status.counters.queues


def test_promtool_finds_fault_only_with_names_that_are_yunikorns(world):
    text = world.request("/ws/v1/metrics").text
    status, output = promtool("check", "metrics", input=text)
    inherited = re.compile(
        r'yunikorn_scheduler_\w+ (use base unit|non-counter metrics should not have "_total")'
    )
    assert [line for line in output.splitlines() if not inherited.match(line)] == []
    assert status in (0, 3)  # 3 is for lint, 1 for text that does not parse


def test_every_series_is_documented_and_every_query_names_one_that_exists(world):
    families = list(text_string_to_metric_families(world.request("/metrics").text))
    served = {sample.name for family in families for sample in family.samples}
    queried = re.findall(
        r"\b(?:usher|yunikorn|process)_\w+", " ".join([*QUERIES, *(r["expr"] for r in RULES)])
    )
    assert set(queried) <= served
    reference = (ROOT / "docs/api.md").read_text()
    assert [
        each.name for each in families if each.name.startswith("usher_") and each.name not in reference
    ] == []


def test_the_dashboards_queries_parse(tmp_path):
    rules = [{"record": f"q{i}", "expr": q.replace("$__rate_interval", "5m")} for i, q in enumerate(QUERIES)]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump({"groups": [{"name": "panels", "rules": rules}]}))
    status, output = promtool("check", "rules", tmp_path / "rules.yaml", ALERTS)
    assert status == 0, output


def test_each_alert_fires_on_its_trouble_and_none_on_a_sound_cluster(tmp_path):
    def case(series, query, expected):
        return {
            "interval": "1m",
            "input_series": [{"series": name, "values": values} for name, values in series.items()],
            "promql_expr_test": [{"expr": query, "eval_time": "45m", "exp_samples": expected}],
        }

    def firing(alert, series, labels):
        query = f'count by ({",".join(labels)}) (ALERTS{{alertname="{alert}",alertstate="firing"}})'
        shown = ",".join(f'{key}="{value}"' for key, value in labels.items())
        return case(series, query, [{"labels": f"{{{shown}}}", "value": 1}])

    sound = Served(queue("q", guaranteed=1, max=1)).node("n")
    sound.pods_of("p", 2, 1, "q")
    scraped = {
        name.replace("{", '{job="usher",') if "{" in name else f'{name}{{job="usher"}}': f"{value}x60"
        for name, value in scrape(sound.run(2)).items()
    }
    cases = [case(scraped, "ALERTS", []), *(firing(rule["alert"], *TROUBLE[rule["alert"]]) for rule in RULES)]
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({"rule_files": [str(ALERTS)], "tests": cases}))
    status, output = promtool("test", "rules", tmp_path / "test.yaml")
    assert status == 0, output
