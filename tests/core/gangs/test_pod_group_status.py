"""Admitting Volcano's PodGroups."""

from dataclasses import replace

import pytest

from app.config.loading import default_configuration
from app.core.engine import Engine
from app.model import owners
from app.model.instructions import AdmitPodGroup
from app.model.owners import ObjectName, PodGroupFacts

GROUP = PodGroupFacts("default", owners.VOLCANO, "train", 2)
NAME = ObjectName("default", owners.VOLCANO, "train")


def an_engine(scheduler_name, leading=True):
    engine = Engine(default_configuration().partition, [scheduler_name], 0)
    engine.synced(0)
    engine.set_leading(leading, 0)
    admitted(engine)
    return engine


def admitted(engine):
    while engine.work(0):
        pass
    return [each.group for each in engine.take_instructions() if isinstance(each, AdmitPodGroup)]


@pytest.mark.parametrize(
    ("scheduler_name", "changes", "expected"),
    [
        ("volcano", {}, True),
        ("volcano", {"phase": "Pending"}, True),
        ("volcano", {"phase": "Inqueue"}, False),
        ("volcano", {"phase": "Completed"}, False),
        ("volcano", {"kind": owners.COSCHEDULING}, False),
        ("yunikorn", {}, False),
    ],
)
def test_only_pending_groups_are_admitted_and_only_in_volcanos_place(scheduler_name, changes, expected):
    engine = an_engine(scheduler_name)
    engine.seen(replace(GROUP, **changes), 0)
    assert admitted(engine) == [NAME] * expected
    assert engine.awaits_admission(NAME) == expected


def test_a_standby_admits_on_taking_over_until_the_group_goes():
    engine = an_engine("volcano", leading=False)
    engine.seen(GROUP, 0)
    assert admitted(engine) == []
    engine.set_leading(True, 0)
    assert admitted(engine) == [NAME]
    engine.gone(GROUP, 0)
    assert not engine.awaits_admission(NAME)
