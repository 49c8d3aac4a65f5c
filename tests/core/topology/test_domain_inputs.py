"""The levels in a queue file, the annotations on a pod, and the audit of both."""

import pytest

from app.config.loading import load_document
from app.core.books import totals
from app.core.records.pod import Stage
from app.core.run.audit import audit
from app.kube.decode import decode_pod
from app.model import names
from app.model.topology import TopologyRequest, levels_of
from app.sandbox import build
from tests.config.documents import document, the_problem
from tests.core.topology.racks import BLOCK, IN_RACK, LEVELS, RACK, job, racks, spread
from tests.core.world import queue

KUEUE_REQUIRED, KUEUE_PREFERRED = (
    f"kueue.x-k8s.io/podset-{kind}-topology" for kind in ("required", "preferred")
)


def test_levels_keep_their_order_and_case():
    levels = [*LEVELS, "Shelf", "kubernetes.io/hostname"]
    assert load_document(document(topology=levels)).partition.topology == tuple(levels)


@pytest.mark.parametrize(
    ("levels", "reason"),
    [
        (RACK, "must be a list"),
        ([{"nodeLabel": RACK}], "must be a single value"),
        ([RACK, BLOCK, RACK], "twice"),
        (["rack=r1"], "not a label's key"),
        ([""], "not a label's key"),
        (["a/b/c"], "not a label's key"),
        (["kubernetes.io/hostname", RACK], "widest level first"),
        ([f"level{index}" for index in range(9)], "the limit is 8"),
    ],
)
def test_faulty_levels_are_refused(levels, reason):
    assert reason in the_problem(document(topology=levels)).message


@pytest.mark.parametrize(
    ("annotations", "expected"),
    [
        ({names.REQUIRED_TOPOLOGY: f" {RACK}\n"}, TopologyRequest(RACK)),
        ({names.REQUIRED_TOPOLOGY: BLOCK, names.PREFERRED_TOPOLOGY: RACK}, TopologyRequest(BLOCK, RACK)),
        ({KUEUE_REQUIRED: RACK}, TopologyRequest(RACK, needs_levels=True)),
        ({KUEUE_PREFERRED: RACK, names.TASK_GROUP_NAME: "w"}, TopologyRequest("", RACK, needs_levels=True)),
        ({KUEUE_REQUIRED: BLOCK, names.PREFERRED_TOPOLOGY: RACK}, TopologyRequest("", RACK)),
        ({names.REQUIRED_TOPOLOGY: ""}, None),
    ],
)
def test_the_annotations(annotations, expected):
    assert decode_pod(build.pod("p", annotations=annotations)).gang.topology == expected


def held_gang():
    world = racks([2], [3])
    world.scheduler_runs = False
    job(world, 2, IN_RACK)
    return world.run(1)


def findings(world):
    return list(filter(None, audit(world.engine.state, repair=True)))


def test_the_audit_takes_back_holds_that_span_two_domains():
    world = held_gang()
    totals.move(world.engine.state, world.record("job1"), Stage.HELD, "r1n0")
    assert findings(world) == ["pod default/job0 holds room outside its gang's domain"]
    world.scheduler_runs = True
    assert spread(world.run(1)) == {"r0": 2}


def test_the_audit_sees_a_node_in_the_wrong_domain():
    world = held_gang()
    domains = world.engine.state.nodes.domains
    domains.at(levels_of(tuple(LEVELS))[BLOCK]).of_row[domains.row_of("r1n0")] = 1
    assert findings(world) == [f"the domains of {BLOCK} are wrong"]


def test_a_new_wider_level_that_splits_a_held_gangs_rack_moves_the_gang():
    world = racks([2, 3], topology=[RACK])
    world.node("r0n1", 8, labels={BLOCK: "other", RACK: "r0"}).scheduler_runs = False
    job(world, 2, IN_RACK)
    assert world.run(1).record("job0").node.startswith("r0")
    world.reload(queue("a"), topology=[BLOCK, RACK])
    world.scheduler_runs = True
    assert spread(world.run(1)) == {"r1": 2}
