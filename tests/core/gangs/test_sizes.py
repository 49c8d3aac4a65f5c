"""Gangs that take their size from an owner, a number or a PodGroup."""

from dataclasses import replace

import pytest

from app.kube.decode.owners import decode_leader_worker_set
from app.model import advice, names, owners
from app.model import instructions as do
from app.model.cluster import UnreadableKind
from app.model.gang import ANY_ROLE, GangRef, TaskGroup
from app.model.owners import OwnerRole, PodGroupFacts
from app.model.pod import Submission, User
from app.model.refusals import (
    AwaitingGang,
    AwaitingGangSource,
    GangMisdeclared,
    GangMistake,
    TooLargeForQuota,
)
from tests.core.gangs.gang_world import a_world, owner, pods_of, ref_of, reports
from tests.core.world import World, cores, queue

AUTO = {"gang.scheduling": "auto"}
VOLCANO = GangRef(owners.VOLCANO, "group", asked=True)


def later(name, pods, cpu=1, jobs=1):
    return OwnerRole(name, pods, jobs, TaskGroup(name, 1, cores(cpu, pods=1)))


def assert_starts_whole(world, size):
    """The cluster is one core short."""
    assert not world.run(5).bound()
    assert len(world.node("spare", 1).run(2).bound()) == size


# Owners


@pytest.mark.parametrize("kind", [owners.JOB, owners.REPLICA_SET, owners.STATEFUL_SET])
def test_an_owners_pods_start_whole_with_no_placeholder_and_no_time_out(kind):
    world = a_world(3)
    pods_of(world, owner(world, "job", 4, kind), 4)
    assert_starts_whole(world.run(2000), 4)
    assert not (world.created or [i for i in world.log if isinstance(i, do.Annotate)])


def test_a_gang_waits_for_its_pods_and_says_so():
    world = a_world(4)
    job = owner(world, "job", 3)
    pods_of(world, job, 2)
    assert (world.run(60).why("job0"), world.used("a")) == (AwaitingGang(3, 2, 0, placeholders=False), 0)
    world.put(replace(job, size=2, width=2))
    assert len(world.settle().bound()) == 2


@pytest.mark.parametrize(("number", "bound"), [(2, 3), (4, 0), (9, 0)])
def test_a_number_makes_further_pods_elastic_and_never_passes_the_owner(number, bound):
    world = a_world(3)
    job = owner(world, "job", 4)
    pods_of(world, job, 4, ref=ref_of(job, size=number))
    assert len(world.run(2).bound()) == bound
    assert len(world.node("spare", 1).run(2).bound()) == 4


@pytest.mark.parametrize("early", [{"stopped": True}, {"size": 0, "width": 0}, None], ids=str)
def test_pods_that_outrun_their_owner_wait_for_it(early):
    world = a_world(3)
    job = owner(World(), "job", 4)
    if early:
        world.put(replace(job, **early))
    pods_of(world, job, 4)
    assert world.run(10).why("job0") == AwaitingGangSource("Job", "job", stopped=bool(early))
    world.put(job)
    assert_starts_whole(world, 4)


def test_one_gangs_pods_share_an_application_though_ids_are_unique():
    world = a_world(3)
    job = owner(world, "job", 4)
    pods_of(world, job, 4, app="default-uniqueautogen")
    world.run(1).restart()
    assert_starts_whole(world, 4)


def test_a_job_set_is_all_its_jobs_less_those_that_are_done():
    world = a_world(3)
    job_set = owner(
        world, "set", 5, owners.JOB_SET, roles=(OwnerRole("init", 1), OwnerRole("w", 2, 2)), marked=True
    )
    owner(world, "init", 0, parent="set", role="init", stopped=True)
    for index, asked in enumerate([False, True]):  # one template's mark counts for all
        job = owner(world, f"w{index}", 2, parent="set", role="w")
        pods_of(world, job, 2, ref=ref_of(job_set, role="w", asked=asked))
    assert_starts_whole(world, 4)


def pods_of_two_templates(world, kind, asked, **facts):
    """Returns their owner, which the world has not seen."""
    roles = (OwnerRole("a", 2), OwnerRole("b", 2))
    whole = owner(World(), "set", 4, kind, roles=roles, marked=asked)
    size = 4 * (kind == owners.LEADER_WORKER_SET)
    for role, asks in (("a", False), ("b", asked)):
        pods_of(world, whole, 2, role, ref=ref_of(whole, role=role, asked=asks, size=size), **facts)
    return whole


@pytest.mark.parametrize("kind", owners.MARKED_AS_WHOLE)
def test_one_templates_mark_counts_for_pods_that_are_seen_before_their_owner(kind):
    world = a_world(3)
    whole = pods_of_two_templates(world, kind, asked=True)
    world.run(1).put(whole)
    assert_starts_whole(world, 4)


@pytest.mark.parametrize("kind", owners.MARKED_AS_WHOLE)
@pytest.mark.parametrize("news", ["owner", "unreadable", "none"])
def test_pods_of_an_unmarked_owner_are_ordinary_however_late_it_is_seen(kind, news):
    world = a_world(3)
    whole = pods_of_two_templates(world, kind, asked=False)
    world.settle()
    if news != "none":
        world.put(whole if news == "owner" else UnreadableKind(owners.OWNER_APIS[kind], "forbidden"))
    assert len(world.run(6 if news == "none" else 0).bound()) == 3
    world.restart()
    assert not any(gang.evicted_whole for gang in world.settle().app("shared").gangs)


@pytest.mark.parametrize("kind", owners.MARKED_AS_WHOLE)
def test_running_pods_follow_their_owners_mark(kind):
    world = a_world(4)
    whole = pods_of_two_templates(world, kind, asked=False, node_name="n0")
    for marked in (True, False, True):
        world.settle().put(replace(whole, marked=marked))
        gangs = world.settle().app("shared").gangs
        assert [(len(gang.pods), gang.evicted_whole) for gang in gangs] == [(4, True)] * marked


def test_a_leader_that_opts_out_is_not_waited_for():
    leader, worker = ({"metadata": {"annotations": {names.GANG: mark}}} for mark in ("false", "true"))
    spec = {"leaderWorkerTemplate": {"size": 5, "leaderTemplate": leader, "workerTemplate": worker}}
    metadata = {"uid": "set", "namespace": "default", "name": "set"}
    world = a_world(3)
    facts = world.put(decode_leader_worker_set({"metadata": metadata, "spec": spec}))
    pods_of(world, facts, 4, ref=ref_of(facts, role="worker", size=5))
    assert_starts_whole(world, 4)


@pytest.mark.parametrize(
    ("kind", "roles", "role"),
    [
        (owners.JOB_SET, (OwnerRole("first", 1), later("w", 1, jobs=3)), "w"),
        (owners.LEADER_WORKER_SET, (OwnerRole("leader", 1), later("worker", 3)), "worker"),
        (owners.STATEFUL_SET, (later(ANY_ROLE, 4, cpu=0.5),), ""),
    ],
)
def test_placeholders_stand_in_for_pods_that_are_made_only_later(kind, roles, role):
    world = a_world(3)
    facts = owner(world, "set", 4, kind, roles=roles)
    pods_of(world, facts, 1)
    assert_starts_whole(world, 1)
    world.pod("rival", 1, "a", priority=5, may_preempt=False)
    world.run(1).restart()
    pods_of(world, facts, 3, "late", ref=ref_of(facts, role=role))
    assert (len(world.run(3).bound()), world.bound("rival"), world.placeholders()) == (4, {}, [])
    assert len(world.created) == 3


@pytest.mark.parametrize("restarts", [False, True])
def test_a_job_sets_placeholders_outlast_the_making_of_the_job_that_they_stand_for(restarts):
    world = a_world(3)
    job_set = owner(world, "set", 3, owners.JOB_SET, roles=(OwnerRole("first", 1), later("w", 2)))
    pods_of(world, owner(world, "first", 1, parent="set", role="first"), 1, ref=ref_of(job_set, role="first"))
    world.run(3).pod("rival", 2, "a")
    workers = owner(world.run(3), "w", 2, parent="set", role="w")
    if restarts:
        world.restart()
    assert len(world.run(1).placeholders()) == 2
    pods_of(world, workers, 2, ref=ref_of(job_set, role="w"))
    assert (world.run(3).bound().keys(), world.placeholders()) == ({"first0", "w0", "w1"}, [])


def test_placeholders_go_when_the_owner_ends():
    world = a_world(4)
    facts = owner(world, "set", 4, owners.STATEFUL_SET, roles=(later(ANY_ROLE, 4),))
    pods_of(world, facts, 1)
    assert len(world.run(2).placeholders()) == 3
    world.put(replace(facts, stopped=True))
    assert not world.settle().placeholders()


def test_a_rolling_update_on_a_full_cluster_finishes_and_leaves_a_gang():
    world = a_world(4)
    old = owner(world, "old", 4, owners.REPLICA_SET, parent="deployment")
    pods_of(world, old, 4)
    new = owner(world.settle(), "new", 1, owners.REPLICA_SET, parent="deployment")
    pods_of(world, new, 1, "new-surge")
    for step in range(4):
        world.put(replace(old, size=3 - step, width=3 - step))
        world.delete(f"old{step}")
        if step < 3:
            world.put(replace(new, size=step + 2, width=step + 2))
            pods_of(world, new, 1, f"new{step}")
        assert len(world.run(1).bound("new")) == step + 1
    gang = world.record("new00").gang
    assert (gang.evicted_whole, gang.size) == (True, 4)


def test_a_stateful_set_that_gets_the_mark_in_an_update_is_not_held_up():
    world = a_world(3)
    facts = owner(world, "set", 3, owners.STATEFUL_SET, updating=True)
    pods_of(world, facts, 2, "old", ref=ref_of(facts, asked=False))
    pods_of(world.settle(), facts, 1, "new")
    assert len(world.run(1).bound()) == 3


# The queue property


def test_auto_is_inherited_and_leaves_single_pods_and_those_that_opt_out_alone():
    world = World(queue("org", queue("a"), properties=AUTO)).node("n", 3)
    for name, size in (("gang", 4), ("single", 1), ("out", 4)):
        job = owner(world, name, size)
        pods_of(world, job, size, leaf="org.a", ref=None if name == "out" else ref_of(job, asked=False))
    assert world.run(2).bound().keys() == {"single0", "out0", "out1"}
    assert not world.record("single0").gang.evicted_whole


def test_a_reload_turns_auto_on_and_off_for_pods_that_wait():
    world = a_world()
    job = owner(world, "job", 4)
    pods_of(world, job, 4, ref=ref_of(job, asked=False))
    world.settle().reload(queue("a", properties=AUTO))
    assert not world.run(1).node("n", 3).run(2).bound()
    world.reload(queue("a"))
    assert len(world.run(1).bound()) == 3


def test_auto_waits_only_a_moment_for_an_owner_that_does_not_exist():
    world = a_world(3, properties=AUTO)
    job = owner(World(), "job", 4)
    pods_of(world, job, 4, ref=ref_of(job, asked=False))
    assert not world.run(3).bound()
    assert len(world.run(3).bound()) == 3


# Queues and ids from elsewhere


@pytest.mark.parametrize("source", ["job", "set", "group"])
@pytest.mark.parametrize("is_late", [False, True])
def test_an_owners_or_pod_groups_queue_counts_for_pods_that_name_none(source, is_late):
    world = World(queue("a"), queue("b")).node("n")
    job = owner(World(), "job", 2, parent="set", queue="root.b" * (source == "job"))
    job_set = owner(World(), "set", 2, owners.JOB_SET, queue="root.b" * (source == "set"))
    group = PodGroupFacts("default", owners.VOLCANO, "group", 1, queue="b")
    sources, fields = (job, job_set, group), {"ref": VOLCANO if source == "group" else None}
    for facts in () if is_late else sources:
        world.put(facts)
    pods_of(world, job, 1, "none", leaf="", app=None, scheduler_name="yunikorn", **fields)
    pods_of(world, job, 1, "own", ref=None)
    for facts in sources:
        world.settle().put(facts)
    assert (world.run(1).used("a"), world.used("b")) == (1, 1)


def test_further_labels_name_an_application_that_has_no_chosen_id():
    world = a_world(4)
    world.partition = replace(world.partition, app_id_labels=(("workflow",), ("dag_id", "run_id")))
    world.restart()
    cases = {
        "argo": ("", {"workflow": "w"}, "w"),
        "airflow": ("yunikorn-default-autogen", {"dag_id": "d", "run_id": "r"}, "d-r"),
        "half": ("", {"dag_id": "d"}, "yunikorn-default-autogen"),
        "chosen": ("mine", {"workflow": "w"}, "mine"),
    }
    for name, (written, labels, expected) in cases.items():
        world.pod(name, 1, "a", labels=labels, submission=Submission(written, "root.a"))
        assert world.record(name).app.id == expected


# PodGroups


def test_pods_wait_for_their_pod_group_and_say_so():
    world = a_world(2)
    world.pods_of("p", 3, 1, "a", ref=VOLCANO)
    assert world.run(60).why("p1") == AwaitingGangSource(owners.VOLCANO, "group")
    assert reports(world, "p0") == [
        "refused: its gang takes its size from Volcano PodGroup group, which does not exist. "
        "Create Volcano PodGroup group in the pod's namespace. "
        "To run the pod alone, set its annotation scheduling.kube-usher/gang to false."
    ]
    world.put(PodGroupFacts("default", owners.VOLCANO, "group", 3))
    assert_starts_whole(world, 3)


def test_only_a_fresh_look_at_a_missing_api_lets_pods_run_one_by_one():
    world, api = a_world(2), owners.POD_GROUP_APIS[owners.VOLCANO]
    world.put(UnreadableKind(api, "not installed", world.now - 5))
    world.pods_of("p", 3, 1, "a", ref=VOLCANO)
    assert not world.run(10).bound()
    world.put(UnreadableKind(api, "not installed", world.now))
    assert len(world.settle().bound()) == 2
    assert reports(world, "p0")[-1] == f"its pods run one by one, since the cluster has no {api}"


def test_each_task_has_its_minimum_and_any_pod_fills_the_rest():
    world = a_world(4)
    world.put(PodGroupFacts("default", owners.VOLCANO, "group", 3, {"ps": 1, "worker": 1}))
    world.pods_of("worker", 4, 1, "a", ref=VOLCANO._replace(role="worker"))
    assert world.run(5).why("worker0") == AwaitingGang(3, 2, 0, placeholders=False)
    world.pod("ps", 1, "a", ref=VOLCANO._replace(role="ps"))
    assert world.run(1).bound().keys() == {"ps", "worker0", "worker1", "worker2"}


def test_a_pod_group_gets_a_placeholder_for_a_launcher_that_waits_for_the_workers():
    world = a_world(2)
    world.put(PodGroupFacts("default", owners.VOLCANO, "group", 3))
    job = owner(world, "mpi", 3, owners.MPI_JOB, roles=(OwnerRole("worker", 2), later("launcher", 1)))
    pods_of(world, job, 2, ref=VOLCANO._replace(role="worker"))
    assert_starts_whole(world, 2)
    pods_of(world, owner(world, "launcher", 1, parent="mpi"), 1, ref=VOLCANO._replace(role="launcher"))
    assert (len(world.run(1).bound()), world.placeholders()) == (3, [])


def test_each_replica_of_a_workloads_group_is_a_gang_and_basic_is_none():
    world = a_world(4)
    world.put(PodGroupFacts("default", owners.WORKLOAD, "w", parts={"gang": 2, "basic": 0}))
    for name, part, pods in (("basic", "basic", 1), ("one", "gang", 2), ("two", "gang", 2)):
        world.pods_of(name, pods, 1, "a", ref=GangRef(owners.WORKLOAD, "w", name, part=part, asked=True))
    assert world.run(2).bound().keys() == {"basic0", "one0", "one1"}


# Bad input


@pytest.mark.parametrize(
    ("refs", "mistake"),
    [
        ([GangRef(owners.APPLICATION, "", asked=True, bad_size="it is 'four'")], GangMistake.BAD_SIZE),
        ([GangRef(owners.APPLICATION, "", asked=True)], GangMistake.NO_OWNER),
        ([GangRef("RayCluster.ray.io", "ray", asked=True)], GangMistake.UNSIZED_OWNER),
        ([GangRef(owners.JOB, "huge", "huge", asked=True)], GangMistake.TOO_MANY),
        ([GangRef(owners.KUEUE, "g", asked=True, size=size) for size in (2, 3)], GangMistake.SIZES_DIFFER),
        ([GangRef(owners.KUEUE, "g", asked=True, size=2)] * 2, GangMistake.QUEUES_DIFFER),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_gets_a_warning_and_a_remedy_and_can_be_mended(refs, mistake):
    world = a_world(4)
    owner(world, "huge", 10_001)
    for index, ref in enumerate(refs):
        user = User(f"user{index}") if mistake is GangMistake.QUEUES_DIFFER else None
        world.pod(f"p{index}", 1, "a", ref=ref, user=user)
    refusal = world.run(5).why("p0")
    assert isinstance(refusal, GangMisdeclared) and refusal.cause is mistake and advice.remedies(refusal)
    assert "declared wrongly" in reports(world, "p0")[-1]
    for name, pod in list(world.pods.items()):
        world.change(name, gang=pod.gang._replace(ref=None))
    assert len(world.settle().bound()) == len(refs)


def test_a_gang_larger_than_its_quota_is_told_both_figures():
    world = a_world(8, max=3)
    pods_of(world, owner(world, "job", 4), 4)
    assert isinstance(world.run(1).why("job3"), TooLargeForQuota)
    assert reports(world, "job0")[0].startswith("refused: the gang of 4 needs cpu 4 and can never fit")


def test_with_gangs_disabled_every_mark_is_ignored():
    world = a_world(2)
    world.engine.state.options = world.engine.state.options._replace(gangs_enabled=False)
    pods_of(world, owner(world, "job", 3), 3)
    assert len(world.run(1).bound()) == 2
