from dataclasses import dataclass

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.config.partition import MAX_QUEUE_DEPTH, QUEUE_NAME, PlacementRule, RuleFilter
from app.config.pattern import Pattern
from app.core.records.queues.placement import place
from app.model.pod import User


@dataclass
class View:
    is_leaf: bool = True
    draining: bool = False
    is_open: bool = True

    def admits(self, user):
        return self.is_open


QUEUES = {
    "root": View(is_leaf=False),
    "root.leaf": View(),
    "root.people": View(is_leaf=False),
    "root.people.ann": View(),
    "root.shut": View(is_open=False),
    "root.private": View(is_leaf=False, is_open=False),
    "root.old": View(draining=True),
    "root.closing": View(is_leaf=False, draining=True),
    "root.last": View(),
    "root.@recovery@": View(),
}
PROVIDED = PlacementRule("provided")
CREATING = PlacementRule("provided", create=True)
LAST = PlacementRule("fixed", value="last")
ANN = User("ann", ("dev", "ops"))


def fixed(value, **keys):
    return PlacementRule("fixed", value=value, **keys)


def placed(*rules, requested="", user=ANN, queues=QUEUES, **tags):
    tags = {name.replace("_", "."): value for name, value in tags.items()}
    return place(rules, queues, requested=requested, user=user, tags=tags)


def test_a_missing_queue_falls_through_to_one_made_for_the_user():
    rules = PROVIDED, PlacementRule("user", create=True, parent=fixed("people"))
    assert placed(*rules, requested="root.ml", user=User("svc.etl")) == "root.people.svc_dot_etl"
    assert placed(PROVIDED, requested="a.b") == ("rule provided: root.a_dot_b does not exist",)


@pytest.mark.parametrize(
    ("rule", "requested", "expected"),
    [
        (PROVIDED, "LEAF", "root.leaf"),
        (PROVIDED, "root.People.Ann", "root.people.ann"),
        (CREATING, "root.a.b.c", "root.a.b.c"),
        (CREATING, "Root.a", "root.root_dot_a"),
        (PlacementRule("provided", parent=fixed("people")), "ann", "root.people.ann"),
        (PlacementRule("provided", parent=fixed("missing")), "root.leaf", "root.leaf"),
        (fixed("people.ann"), "", "root.people.ann"),
        (fixed("rootless", create=True), "", "root.rootless"),
        (fixed("leaf", parent=fixed("root")), "", "root.leaf"),
        (PlacementRule("user", create=True, parent=PROVIDED), "root", "root.ann"),
        (fixed("c", create=True, parent=fixed("b", create=True, parent=CREATING)), "a", "root.a.b.c"),
    ],
)
def test_the_path_that_a_rule_yields(rule, requested, expected):
    assert placed(rule, requested=requested) == expected


def test_a_user_name_is_never_a_full_path():
    assert placed(PlacementRule("user", create=True), user=User("root.leaf")) == "root.root_dot_leaf"


def test_namespace_under_its_parent_queue():
    rule = PlacementRule("tag", True, "Namespace", PlacementRule("tag", value="namespace.parentqueue"))
    assert placed(rule, namespace="web", namespace_parentqueue="root.people") == "root.people.web"
    assert placed(rule, namespace="web", namespace_parentqueue="people") == "root.people.web"
    assert placed(rule, namespace="web") == ("rule tag: the tag 'namespace.parentqueue' is not set",)


@pytest.mark.parametrize(
    ("rule", "requested", "cause"),
    [
        (PROVIDED, "", "the pod names no queue"),
        (PROVIDED, "new", "root.new does not exist"),
        (PROVIDED, "people", "root.people is a parent queue"),
        (PROVIDED, "old", "root.old is draining"),
        (PROVIDED, "shut", "no ACL lets this user submit to root.shut"),
        (CREATING, "root.private.a.b", "no ACL lets this user submit to root.private.a.b"),
        (CREATING, "@Recovery@", "root.@recovery@ is reserved"),
        (CREATING, "root.@recovery@.a", "root.@recovery@ is reserved"),
        (PlacementRule("provided", True, parent=fixed("new")), "a", "root.new does not exist"),
    ],
)
def test_the_next_rule_is_tried(rule, requested, cause):
    assert placed(rule, requested=requested) == (f"rule provided: {cause}",)
    assert placed(rule, LAST, requested=requested) == "root.last"


@pytest.mark.parametrize(
    ("rule", "requested", "cause"),
    [
        (PROVIDED, "a b", "not a valid queue name"),
        (PROVIDED, "root..a", "not a valid queue name"),
        (PROVIDED, "\N{KELVIN SIGN}", "not a valid queue name"),
        (CREATING, "a." * 11, "not a valid queue name"),
        (CREATING, "root.leaf.a", "root.leaf is a leaf"),
        (CREATING, "root.closing.a", "root.closing is draining"),
        (PlacementRule("provided", parent=fixed("leaf")), "a", "which is a leaf"),
        pytest.param(CREATING, "root" + ".a" * 32, "more than 32 levels deep", id="one-too-deep"),
        pytest.param(CREATING, "root" + ".a" * 100_000, "more than 32 levels deep", id="far-too-deep"),
    ],
)
def test_rejected_at_once(rule, requested, cause):
    (found,) = placed(rule, LAST, requested=requested, queues=QUEUES | {"root.default": View()})
    assert cause in found
    assert len(found) < 200


def test_the_deepest_path():
    assert placed(CREATING, requested="root" + ".a" * 31) == "root" + ".a" * 31


def test_root_default_is_the_last_resort():
    assert placed(queues=QUEUES | {"root.default": View()}) == "root.default"
    for unusable in (View(is_leaf=False), View(draining=True), View(is_open=False)):
        first, second = placed(queues=QUEUES | {"root.default": unusable})
        assert first.startswith("rule provided: ") and second.startswith("fallback: ")


@pytest.mark.parametrize(
    ("lists", "matches"),
    [
        ({}, True),
        ({"users": ("bob", "ann")}, True),
        ({"users": ("Ann",)}, False),
        ({"users": ("bob",), "groups": ("ops",)}, True),
        ({"groups": ("ann",)}, False),
        ({"user_pattern": Pattern("n+")}, True),
        ({"group_pattern": Pattern("^op")}, True),
        ({"user_pattern": Pattern("^n"), "group_pattern": Pattern("x|y")}, False),
    ],
)
@pytest.mark.parametrize("deny", [False, True])
def test_filters(lists, matches, deny):
    rule = fixed("leaf", filter=RuleFilter(deny=deny, **lists))
    assert placed(rule, LAST) == ("root.leaf" if matches != deny else "root.last")


names = st.lists(
    st.sampled_from(["root", "leaf", "People", "private", "closing", "old", "new", "@recovery@", "", "a b"]),
    max_size=4,
).map(".".join)
kinds = st.sampled_from(["provided", "user", "fixed", "tag"])
rules = st.recursive(
    st.none(), lambda parents: st.builds(PlacementRule, kinds, st.booleans(), names, parents), max_leaves=3
).filter(bool)


@settings(max_examples=200, derandomize=True, database=None, deadline=None)
@given(st.lists(rules, max_size=3), names, names)
def test_a_path_is_always_an_open_leaf_or_can_be_made(rules, requested, user):
    outcome = placed(*rules, requested=requested, user=User(user), new=requested)
    if isinstance(outcome, tuple):
        assert 1 <= len(outcome) <= max(len(rules), 1)
        return
    levels = outcome.split(".")
    assert outcome == outcome.lower() and all(map(QUEUE_NAME.fullmatch, levels))
    assert levels[0] == "root" and levels[1] != "@recovery@" and len(levels) <= MAX_QUEUE_DEPTH
    closest = max((path for path in QUEUES if f"{outcome}.".startswith(f"{path}.")), key=len)
    assert QUEUES[closest] == View(is_leaf=closest == outcome)
