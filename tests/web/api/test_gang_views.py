"""An application of several gangs, in REST, the metrics and the commands' wording."""

import pytest

from app.cli import display
from app.cli.explain import _sections
from app.model import owners
from app.model.gang import GangRef
from tests.core.gangs.gang_world import three_jobs
from tests.core.world import queue
from tests.web.api.served import Served
from tests.web.api.test_metrics import scrape


@pytest.fixture(scope="module")
def world():
    world = three_jobs(Served(queue("a")))
    world.pod("lost", 1, "a", "lost", ref=GangRef(owners.VOLCANO, "absent", asked=True))
    world.pod("odd", 1, "a", "odd", ref=GangRef("Mine.example.com", "odd", asked=True, size=2))
    return world.run(3)


def test_an_application_lists_its_gangs_with_those_that_wait_first(world):
    (app,) = world.own("applications", search="shared")["items"]
    fields = ("kind", "name", "phase", "members", "elastic", "evictedWhole")
    assert [[gang[field] for field in fields] for gang in app["gangs"]] == [
        ["Job", "second", "assembling", 2, 0, True],
        ["Job", "first", "started", 2, 1, True],
    ]
    assert display.gangs_of(app) == "2 of 2 arrived, 0 with room (1 of 2 gangs)"


@pytest.mark.parametrize(
    ("pod", "expected"),
    [
        ("first0", ["started, 2 members, 1 elastic", "declared by Job first"]),
        ("second0", ["2 of 2 arrived, 0 with room", "declared by Job second"]),
        ("lost", ["its size is not known", "declared by Volcano PodGroup absent"]),
        ("single0", None),
    ],
)
def test_explain_shows_the_pods_own_gang(world, pod, expected):
    assert dict(_sections(world.own(f"explain/default/{pod}"))).get("Gang") == expected


def test_the_metrics_count_gangs_under_a_fixed_set_of_kinds(world):
    assert {name: n for name, n in scrape(world).items() if n and name.startswith("usher_gangs")} == {
        'usher_gangs{kind="Job",phase="assembling"}': 1,
        'usher_gangs{kind="Job",phase="started"}': 1,
        'usher_gangs{kind="Volcano PodGroup",phase="assembling"}': 1,
        'usher_gangs{kind="other",phase="assembling"}': 1,
    }
