"""Which domain a gang goes into, and that it stays there."""

from dataclasses import replace

import pytest

from app.model import advice, owners
from app.model.constraints import Constraints, NodeRules, PodTerm
from app.model.gang import GangRef, TaskGroup
from app.model.owners import OwnerRole, PodGroupFacts
from app.model.refusals import OtherNode, TopologyMisdeclared, TopologyMistake
from app.model.topology import TopologyRequest
from app.model.wording import describe, describe_stably
from tests.core.gangs.gang_world import owner, pods_of, reports
from tests.core.topology.racks import (
    BLOCK,
    IN_BLOCK,
    IN_RACK,
    LEVELS,
    NEAR_RACK,
    RACK,
    ZONE,
    busy,
    job,
    racks,
    spread,
)
from tests.core.world import cores, gang_of, queue, selecting


def beside(key=RACK, **labels):
    return Constraints(affinity=(PodTerm(key, selecting(**labels), frozenset({"default"})),))


@pytest.mark.parametrize(
    ("blocks", "size", "wish", "expected"),
    [
        ([[2, 5, 3, 4]], 3, IN_RACK, {"r2": 3}),  # the fullest that takes it
        ([[2, 2], [9]], 4, IN_BLOCK, {"r2": 4}),  # a rack is narrower than a block
        ([[3, 3, 3], [1, 2, 3]], 5, IN_BLOCK, {"r4": 2, "r5": 3}),
        ([[2, 2], [2, 2]], 3, IN_RACK, {}),
        ([[2, 2], [3]], 3, NEAR_RACK, {"r2": 3}),
        ([[3], [2, 2], [3]], 4, NEAR_RACK, {"r1": 2, "r2": 2}),  # one block comes before two
        ([[2, 2, 2], [3, 3, 3]], 6, NEAR_RACK, {"r3": 3, "r4": 3}),
        ([[1, 4], [2, 1], [1, 3]], 7, NEAR_RACK, {"r1": 4, "r5": 3}),
        ([[4, 2], [2], [2]], 8, NEAR_RACK, {"r0": 4, "r1": 2, "r2": 2}),
        ([[2, 2], [2, 2]], 5, TopologyRequest(BLOCK, RACK), {}),
        ([[2, 2, 2], [3, 3, 3]], 6, TopologyRequest(BLOCK, RACK), {"r3": 3, "r4": 3}),
    ],
)
def test_the_domain_that_is_chosen(blocks, size, wish, expected):
    world = racks(*blocks)
    job(world, size, wish)
    assert spread(world.run(1)) == expected


def test_of_two_racks_with_as_many_places_the_one_with_less_to_spare_is_taken():
    world = racks([3, 3])
    busy(world, "r0n0")
    busy(world, "r1n0", cpu=7)
    job(world, 2, IN_RACK)
    assert spread(world.run(1)) == {"r1": 2}


def by_owner(world, **facts):
    pods_of(world, owner(world, "job", 3), 3, cpu=8, **facts)


def by_number(world, **facts):
    world.pods_of("job", 3, 8, "a", "job", ref=GangRef(owners.APPLICATION, "", asked=True, size=3), **facts)


def by_pod_group(world, **facts):
    world.put(PodGroupFacts("default", owners.VOLCANO, "group", 3))
    world.pods_of("job", 3, 8, "a", "job", ref=GangRef(owners.VOLCANO, "group", asked=True), **facts)


def by_task_groups(world, **facts):
    """Only the first pod asks for the rack, and placeholders stand in for the rest."""
    world.pod("job0", 8, "a", "job", gang=gang_of(w=(3, 8)), group="w", **facts)
    assert len(world.run(3).placeholders()) == 2
    world.pods_of("job-late", 2, 8, "a", "job", group="w", **{**facts, "topology": None})


def made_in_turn(world, **facts):
    role = OwnerRole("members", 3, later=TaskGroup("members", 1, cores(8, pods=1)))
    facts_of_set = owner(world, "job", 3, owners.STATEFUL_SET, roles=(role,))
    pods_of(world, facts_of_set, 1, cpu=8, **facts)
    assert len(world.run(3).placeholders()) == 2
    pods_of(world, facts_of_set, 2, "job-late", cpu=8, **facts)


@pytest.mark.parametrize("submit", [by_owner, by_number, by_pod_group, by_task_groups, made_in_turn])
@pytest.mark.parametrize(
    "facts",
    [{"topology": IN_RACK}, {"constraints": beside(app="job"), "labels": {"app": "job"}}],
    ids=["annotation", "affinity"],
)
def test_every_kind_of_gang_finds_the_one_free_rack(submit, facts):
    world = racks([3, 3], [3, 3])
    busy(world, "r0n2", "r1n2", "r3n2")
    submit(world, **facts)
    assert spread(world.run(5)) == {"r2": 3}


def test_a_late_member_waits_for_its_placeholders_node_though_others_are_free():
    world = racks([3, 4])
    world.grace = 2
    by_task_groups(world, topology=NEAR_RACK)
    assert spread(world.run(5)) == {"r0": 3}


def test_affinity_needs_no_listed_level_and_may_be_to_one_leader():
    world = racks([3, 3], topology=[])
    busy(world, "r0n2")
    facts = owner(world, "job", 3)
    pods_of(world, facts, 1, "job-leader", cpu=8, labels={"role": "leader"})
    pods_of(world, facts, 2, cpu=8, constraints=beside(role="leader"))
    assert spread(world.run(1)) == {"r1": 3}


def test_affinity_between_some_members_leaves_the_others_free():
    world = racks([2, 2])
    facts = owner(world, "job", 4)
    pods_of(world, facts, 2, "job-pair", cpu=8, labels={"role": "pair"}, constraints=beside(role="pair"))
    pods_of(world, facts, 2, cpu=7)
    assert len(world.run(1).bound()) == 4


def test_members_of_several_shapes_share_the_rack():
    world = racks([2, 3, 4])
    facts = owner(world, "job", 3)
    pods_of(world, facts, 1, "job-launcher", cpu=1)
    pods_of(world, facts, 2, cpu=8, topology=IN_RACK)
    assert spread(world.run(1)) == {"r1": 3}


def test_many_racks_that_only_seem_to_fit_do_not_hide_the_one_that_does():
    """Three members of 5 cores and one of 8 need four nodes, though three have the cores."""
    world = racks([3] * 40 + [4])
    facts = owner(world, "job", 4)
    pods_of(world, facts, 3, cpu=5, topology=IN_RACK)
    pods_of(world, facts, 1, "job-large", cpu=8)
    assert spread(world.run(1)) == {"r40": 4}


def test_racks_of_one_name_in_two_blocks_are_two_racks():
    world = racks()
    for name, block in (("a", "b0"), ("b", "b0"), ("c", "b1")):
        world.node(name, 8, labels={BLOCK: block, RACK: "r"})
    job(world, 3, IN_RACK)
    assert "rack b0/r has 2 of 3" in describe(world.run(1).why("job0"))


# Staying in the domain


@pytest.mark.parametrize("restart", [False, True])
def test_a_replacement_waits_for_its_gangs_rack_and_blocks_no_like_pod(restart):
    world = racks([2, 3])
    facts = job(world, 2, IN_RACK)
    node = world.run(1).bound()["job1"]
    world.delete("job1")
    busy(world, node)
    pods_of(world, facts, 1, "job-again", cpu=8, app="job", topology=IN_RACK)
    world.pod("plain", 8, "a")
    if restart:
        world.restart()
    assert "it must join its gang in rack r0" in describe(world.run(5).why("job-again0"))
    assert "plain" in world.bound()
    world.delete(node)
    assert spread(world.run(1)) == {"r0": 2}


def test_a_replacement_that_only_prefers_takes_the_nearest_room():
    world = racks([1], [2, 4], [1])
    facts = job(world, 2, NEAR_RACK)
    node = world.run(1).bound()["job1"]
    world.delete("job1")
    busy(world, node)
    pods_of(world, facts, 1, "job-again", cpu=8, app="job", topology=NEAR_RACK)
    assert spread(world.run(1)) == {"r1": 1, "r2": 1}


def test_a_driver_in_no_task_group_need_not_fit_the_rack():
    world = racks([2, 1])
    world.pod("driver", 1, "a", "job", gang=gang_of(w=(2, 8)), topology=IN_RACK)
    world.run(3).pods_of("job", 2, 8, "a", "job", group="w")
    assert (spread(world.run(1)), world.bound()["driver"]) == ({"r0": 2}, "r1n0")


def test_a_soft_gang_that_gave_up_still_keeps_to_one_rack():
    world = racks([1, 2, 1])
    world.pods_of("job", 3, 8, "a", "job", gang=gang_of(10, w=(3, 8)), group="w", topology=IN_RACK)
    assert spread(world.run(20)) == {"r1": 2}


@pytest.mark.parametrize("soft", [False, True])
@pytest.mark.parametrize("wish", [IN_RACK, IN_BLOCK, NEAR_RACK])
def test_the_scheduler_cannot_move_a_member_out_of_its_rack(wish, soft):
    world = racks([3, 4])
    world.scheduler_runs = False
    job(world, 2, wish, constraints=Constraints(has_preferences=soft))
    pod, engine = world.run(1).pods["job0"], world.engine
    assert list(engine.filter(pod, ["r1n0", "r0n2"], world.now).passed) == ["r0n2"]
    engine.bind(pod.uid, "r1n0", world.now)
    assert [each.refusal for each in engine.take_instructions()] == [OtherNode("r0n2")]
    assert not engine.filter(pod, ["r1n0", "r1n1"], world.now).passed


@pytest.mark.parametrize("change", ["relabel", "remove", "fill"])
def test_a_held_gang_that_loses_a_node_moves_whole(change):
    world = racks([2, 3])
    world.scheduler_runs = False
    job(world, 2, IN_RACK)
    world.run(1)
    if change == "relabel":
        world.node("r0n0", 8, labels={**world.nodes["r0n0"].labels, RACK: "other"})
    elif change == "remove":
        world.remove_node("r0n0")
    else:
        busy(world, "r0n0")
    world.scheduler_runs = True
    assert spread(world.run(2)) == {"r1": 2}


# Explanations, and bad input


def test_the_explanation_names_the_closest_rack():
    world = racks([8] * 13)
    busy(world, *(f"r{rack}n{n}" for rack in range(13) for n in range(2 if rack == 12 else 3)))
    job(world, 8, IN_RACK)
    refusal = world.run(1).why("job0")
    assert describe(refusal) == (
        "no rack has room for its gang of 8: rack r12 has 6 of 8; for the next, "
        "0 of 8 nodes can take cpu 8: 8 insufficient cpu (NodeResourcesFit)"
    )
    assert "r12" not in describe_stably(refusal)
    assert "rack r12 has 6 of 8" in reports(world, "job0")[0]


def test_a_gang_that_no_rack_could_take_says_so_and_keeps_nothing():
    world = racks([2, 3], queues=[queue("a", max=32)])
    job(world, 4, IN_RACK)
    refusal = world.run(60).why("job0")
    assert describe(refusal).startswith("no rack could ever take its gang of 4: rack r1 has 3 of 4")
    assert advice.remedies(refusal)[0] == "Make the gang smaller, or add nodes to rack r1."
    job(world, 3, IN_RACK, "next")
    assert spread(world.run(60), "next") == {"r1": 3}
    assert not world.engine.state.reservations.all


def test_nodes_without_the_label_are_in_no_rack_until_they_get_it():
    world = racks().node("a", 8).node("b", 8)
    job(world, 2, IN_RACK)
    assert describe(world.run(1).why("job0")).endswith(f"no node has the label {RACK}")
    world.node("a", 8, labels={RACK: "r"})
    assert f"{RACK} is missing on 1 of the cluster's nodes" in describe(world.run(1).why("job0"))
    assert spread(world.node("b", 8, labels={RACK: "r"}).run(1)) == {"r": 2}


def test_a_preference_uses_nodes_without_the_label_last():
    world = racks([1], [1]).node("a", 8).node("b", 8).node("c", 8)
    job(world, 2, NEAR_RACK)
    job(world, 3, NEAR_RACK, "next")
    assert (spread(world.run(1)), spread(world, "next")) == ({"r0": 1, "r1": 1}, {None: 3})


def test_an_unknown_level_holds_only_its_gang_back_until_it_is_listed():
    world = racks([2, 2], topology=[ZONE])
    job(world, 2, IN_RACK)
    job(world, 2, None, "next", constraints=Constraints(NodeRules(selecting(**{RACK: "r0"}))))
    assert world.run(5).why("job0") == TopologyMisdeclared(TopologyMistake.UNKNOWN_LEVEL, (RACK,), (ZONE,))
    assert reports(world, "job0") == [
        f"refused: it requires the unknown topology level '{RACK}': the partition's topology has {ZONE}. "
        "Name one of the partition's levels: topology.kubernetes.io/zone. "
        "Add example.com/rack to the partition's topology, if nodes have that label."
    ]
    world.reload(queue("a"), topology=LEVELS)
    assert (spread(world.run(1)), spread(world, "next")) == ({"r1": 2}, {"r0": 2})


def test_members_that_disagree_wait_until_one_is_changed():
    world = racks([2, 2])
    facts = owner(world, "job", 2)
    pods_of(world, facts, 1, cpu=8, topology=IN_RACK)
    pods_of(world, facts, 1, "job-other", cpu=8, topology=IN_BLOCK)
    assert describe(world.run(1).why("job0")).endswith(f"different topology levels: {BLOCK} and {RACK}")
    world.change("job-other0", gang=world.pods["job0"].gang)
    assert spread(world.run(1)) == {"r0": 2}


def test_a_newcomer_that_disagrees_follows_the_running_gang():
    world = racks([2, 3])
    facts = job(world, 2, IN_RACK)
    world.run(1).put(replace(facts, size=3, width=3))
    pods_of(world, facts, 1, "job-more", cpu=8, app="job", topology=IN_BLOCK)
    assert spread(world.run(1)) == {"r0": 2}
    assert "differs" in world.events("job-more0", "TopologyIgnored")[0]


def test_a_faulty_preference_and_a_pod_in_no_gang_get_a_warning_and_run():
    world = racks([3]).node("bare", 64)
    job(world, 2, TopologyRequest(preferred="shelf"), cpu=1)
    world.pod("alone", 1, "a", topology=IN_RACK)
    assert (len(world.run(1).bound("job")), spread(world, "alone")) == (2, {"r0": 1})
    assert "unknown topology level 'shelf'" in world.events("job0", "TopologyIgnored")[0]
    assert "in no gang" in world.events("alone", "TopologyIgnored")[0]


@pytest.mark.parametrize(("levels", "bound"), [([], 2), (LEVELS, 0)])
def test_kueues_annotation_counts_only_where_levels_are_listed(levels, bound):
    world = racks([1, 1], topology=levels)
    job(world, 2, IN_RACK._replace(needs_levels=True))
    assert len(world.run(1).bound()) == bound
