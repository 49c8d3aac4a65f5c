"""Who used what: the history, its stored form, and the route."""

import csv
import gzip
import os
import random
from collections import Counter
from functools import cached_property

import pytest

from app.config.loading import default_configuration
from app.core.engine import Engine
from app.model.memory import Closing, Memory, RecentUse
from app.model.names import DEFAULT_SCHEDULER_NAMES
from app.model.pod import User
from app.web.api.routes import create_api
from app.web.api.status import Status
from app.web.observers.usage_format import pack, unpack
from app.web.observers.usage_history import LAG
from app.web.observers.usage_table import DAY, KEPT_DAYS, OTHERS, Payer, UsageTable, date_of
from tests.core.scenes import finish
from tests.core.world import START, World, queue
from tests.web.api.served import Served

SEEDS = range(int(os.environ.get("USHER_SEEDS", "15")))
HOUR, GPU = 3600, "nvidia.com/gpu"
CONFIGURATION = default_configuration()
NOW = 20_000 * DAY + 40_000.0


class Metered(Served):
    def __init__(self, *queues, **fields):
        World.__init__(self, *queues, **fields)  # the API is slow to make, so it is made when needed
        self.node("n", cpu=64, resources={GPU: 8, "memory": 2**40}, labels={"model": "h100"})

    def start(self, name, cpu, leaf, user="ann", **fields):
        self.pod(name, cpu, leaf, user=User(user, (user,)), **fields)
        self.settle().change(name, started=self.now)

    def complete(self, name):
        self.change(name, finished=True, ended=self.now)

    def save(self):
        finish(self.status.usage.advance(self.now))
        return finish(pack(self.status.usage.table, finish(self.engine.view.memory())))

    def _boot(self):
        """The observers listen from the first listing on, as they do in the service."""
        engine = self.engine = Engine(self.partition, DEFAULT_SCHEDULER_NAMES, self.now, explains=False)
        self.status = Status(engine, CONFIGURATION, clock=lambda: self.now + LAG)
        engine.set_leading(True, self.now)
        for facts in (*self.objects.values(), *self.nodes.values()):
            engine.seen(facts, self.now)
        for pod in self.pods.values():
            engine.pod_seen(pod, self.now)
        engine.synced(self.now)
        self.settle()

    @cached_property
    def api(self):
        return create_api(self.status)

    def core_hours(self):
        payers = self.status.usage.table.payers.items()
        return {payer: sum(each["cpu"] for each in spans.values()) / 1000 / HOUR for payer, spans in payers}

    def hours(self, resource="cpu", **query):
        report = self.own("usage", **query)
        return {tuple(row[key] for key in report["by"]): row["hours"][resource] for row in report["rows"]}


def test_hours_by_queue_user_and_day():
    world = Metered(queue("org", queue("ml"), queue("etl")), queue("organ"))
    world.run(12 * DAY - START - HOUR)
    world.start("night", 2, "org.ml", resources={GPU: 1, "memory": 2**31})
    world.start("short", 0.5, "org.etl", "bob")
    world.start("other", 1, "organ", "bob")
    world.pod("waits", 100, "org.ml")
    world.pod("foreign", 1, node_name="n")
    world.run(HOUR / 2).delete("short", "other")
    world.run(2.5 * HOUR)

    assert world.hours(queue="org") == {
        ("root.org.etl", "bob", "1970-01-12"): 0.25,
        ("root.org.ml", "ann", "1970-01-12"): 2,
        ("root.org.ml", "ann", "1970-01-13"): 4,
    }
    assert world.hours(by="user") == {("ann",): 6, ("bob",): 0.75}
    assert world.hours(by="day", user="bob") == {("1970-01-12",): 0.75}
    report = world.own("usage", by="", **{"from": "1970-01-13"})
    assert report["total"] == report["rows"][0]["hours"] == {"cpu": 4, "memory": 4, GPU: 2, "pods": 2}
    assert report["units"] == {"cpu": "core-hours", "memory": "GiB-hours", GPU: "hours", "pods": "hours"}
    metrics = world.request("/metrics").text
    assert 'usher_queue_resource_seconds_total{queue="root.org.ml",resource="cpu"} 21600.0' in metrics
    assert 'usher_user_resource_seconds_total{resource="cpu",user="bob"} 2700.0' in metrics


def test_flavors_count_and_made_up_resources_do_not():
    flavors = [{"name": "example.com/h100", "resource": GPU, "nodeselector": {"model": "h100"}}]
    world = Metered(queue("a"), flavors=flavors)
    world.start("train", 1, "a", resources={GPU: 2})
    world.pod("odd", 1, "a", resources={"made.up/thing": 5}, node_name="n")
    assert world.run(HOUR).own("usage")["total"] == {"cpu": 2, GPU: 2, "example.com/h100": 2, "pods": 2}


@pytest.mark.parametrize(
    "query", [{"by": "team"}, {"from": "May"}, {"from": "2025-02-02", "to": "2025-02-01"}]
)
def test_a_bad_question_names_its_fault(query):
    response = Metered(queue("a")).request("/usher/v1/usage", params=query)
    assert (response.status_code, response.json()["message"].split(":")[0]) == (400, next(iter(query)))


def test_names_stay_text_in_a_spreadsheet():
    world = Metered(queue("a"))
    odd = ["=1+1", "+49", "-x", "@SUM(A1)", "\t=1", "007", "1e5", "TRUE", "mar1", " =1"]
    plain = ['o"neil, jo', "zoë", "marta", "system:serviceaccount:ml:x"]
    for index, name in enumerate([*odd, *plain, "x;=1"]):
        world.start(f"p{index}", 1, "a", name)
    text = world.run(HOUR).request("/usher/v1/usage?format=csv&by=user").content.decode("utf-8-sig")
    header, *rows = csv.reader(text.splitlines())
    assert header == ["user", "cpu (core-hours)", "pods (hours)", "estimated"]
    expected = [*(f"'{name}".replace("\t", "\t'") for name in odd), *plain, "x;'=1"]
    assert sorted(rows) == sorted([name, "1", "1", "no"] for name in expected)


@pytest.mark.parametrize("seed", SEEDS)
def test_totals_are_the_pods_own_times_across_restarts(seed):
    rng, world = random.Random(seed), Metered(queue("a"), queue("b"))
    running, expected, saved = {}, Counter(), world.save()

    def wait(seconds):
        for key, cpu in running.values():
            expected[key] += cpu * seconds / HOUR
        world.now += seconds

    for step in range(25):
        action = rng.choice(["start", "start", "complete", "save", "crash"])
        if action == "start":
            leaf, user, cpu = rng.choice("ab"), rng.choice(["ann", "bob"]), rng.randint(1, 2)
            world.start(f"p{step}", cpu, leaf, user)
            running[f"p{step}"] = ((f"root.{leaf}", user), cpu)
        elif action == "save":
            saved = world.save()
        elif running:
            wait(rng.uniform(1, 9000))
            world.complete(name := rng.choice(sorted(running)))
            del running[name]
        wait(rng.uniform(1, 9000))
        if action == "crash":  # all since the last save is lost, and must be found again in the pods
            world.restart()
            world.status.usage.adopt(finish(unpack(saved))[0])
    finish(world.status.usage.advance(world.now))
    assert world.core_hours() == pytest.approx(expected, rel=0.001)


def test_counters_do_not_count_again_what_an_older_table_makes_the_history_count_again():
    world = Metered(queue("a"))
    world.start("p", 1, "a")
    older = world.run(100).save()
    world.run(100).save()
    world.status.usage.adopt(finish(unpack(older))[0])
    world.run(100).save()
    assert world.status.usage.by_queue["root.a"]["cpu"] == 300_000
    assert world.core_hours() == {("root.a", "ann"): pytest.approx(300 / HOUR)}


def test_a_cancelled_request_loses_nothing():
    for steps in range(6):
        world = Metered(queue("a"))
        world.start("p", 1, "a")
        world.start("q", 2, "a", "bob")
        job = world.run(HOUR).status.usage.advance(world.now)
        for _ in range(steps):
            next(job, None)
        world.save()
        assert world.core_hours() == {("root.a", "ann"): 1, ("root.a", "bob"): 2}


def busy_table(queues, users, days=KEPT_DAYS, seed=0):
    """Every user has used an odd amount of everything on every day."""
    rng, table = random.Random(seed), UsageTable(NOW - days * DAY, NOW)
    for user in range(users):
        payer, size = Payer(f"root.team-{user % queues}", f"{rng.getrandbits(64):x}@example.com"), user + 1
        for day in range(int(NOW // DAY) - days, int(NOW // DAY)):
            charge = {name: size * scale * rng.random() for name, scale in (("cpu", 1e3), (GPU, 1))}
            table.add(payer, charge, day * DAY, day * DAY + HOUR)
    return table


def by_month(table, key):
    sums = Counter()
    for payer, spans in table.payers.items():
        for span, seconds in spans.items():
            assert date_of(span.first).month == date_of(span.last).month
            sums[key(payer), date_of(span.first).month] += seconds[GPU]
    return sums


@pytest.mark.parametrize(
    ("limit", "says", "kept"),
    [
        (100_000, [], lambda payer: payer),
        (30_000, ["by week"], lambda payer: payer),
        (7_000, ["by week", "by month"], lambda payer: payer),
        (2_000, ["by month", "smallest users"], lambda payer: payer.queue),
        (400, ["by month", "smallest users", "smallest queues"], lambda _: OTHERS),
    ],
)
def test_it_merges_to_fit_says_so_and_loses_no_use(limit, says, kept):
    table = busy_table(10, 100)
    before = by_month(table, kept)
    packed = finish(pack(table, Memory(NOW), limit))
    stored, _ = finish(unpack(packed))
    assert len(packed) <= limit
    assert by_month(stored, kept) == pytest.approx(before, rel=1e-4)
    merges = finish(stored.merges())
    assert len(merges) == len(says)
    assert all(phrase in sentence for phrase, sentence in zip(says, merges, strict=True))


def test_merged_days_are_marked_as_estimates_and_the_largest_users_keep_theirs():
    world, table = Metered(queue("a")), busy_table(2, 20)
    (smallest, *_, largest), september = table.payers, {"from": "2024-09-01", "to": "2024-09-30"}
    world.status.usage.adopt(table)
    before = world.hours(by="user", **september)
    finish(table.shrink_to(2500))

    def marks(**query):
        return {row["estimated"] for row in world.own("usage", **query)["rows"]}

    assert world.hours(by="user", **september) == pytest.approx(before)
    assert marks(by="user", **september) == marks(user=largest.user) == {False}
    assert marks(user=smallest.user, **september) == {True}
    assert sum(world.hours(by="day", **september).values()) == pytest.approx(sum(before.values()))
    assert "merged by week" in world.own("usage")["merged"][0]


def test_old_days_go():
    table = busy_table(1, 1)
    table.as_of += 2 * DAY
    finish(table.expire())
    assert [len(spans) for spans in table.payers.values()] == [60]


def test_decayed_usage_and_closings_are_stored_too():
    memory = Memory(NOW, (RecentUse("root.a", "ann", NOW, 60.0, {GPU: 0.25}),), (Closing("root.b", NOW - 5),))
    assert finish(unpack(finish(pack(busy_table(1, 1), memory))))[1] == memory


@pytest.mark.parametrize("seed", SEEDS)
def test_damage_is_found_or_harmless(seed):
    rng = random.Random(seed)
    packed = finish(pack(busy_table(1, 2, days=2), Memory(NOW, (RecentUse("root.a", "", NOW, 9, {GPU: 1}),))))
    with pytest.raises(ValueError, match=r"cut short|not as this version"):
        finish(unpack(packed[: rng.randrange(100)]))
    text = bytearray(gzip.decompress(packed))
    at = rng.randrange(len(text))
    text[at : at + rng.randrange(3)] = rng.choice([b"", b"-", b"e99", b"null", b'"', b"[", b"99999", b"\xff"])
    try:
        table, memory = finish(unpack(gzip.compress(text)))
    except ValueError:
        return
    assert finish(unpack(finish(pack(table, memory))))[1].closings == memory.closings
