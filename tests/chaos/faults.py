"""Every kind of fault. Each is over when it returns, and returns whether it met anything to disturb."""

import time
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from app.sandbox import build
from app.sandbox.client import path_of
from tests.chaos.layout import BATCH, GUARANTEED, NODE_CPU, NODES, node
from tests.e2e.harness.pair import lease_holder
from tests.e2e.harness.proxy import (
    BINDINGS,
    EVERYTHING,
    EVICTIONS,
    LEASES,
    POD_WATCH,
    WATCHES,
    WRITES,
    Trouble,
)
from tests.e2e.harness.waiting import eventually


class Kind(NamedTuple):
    strike: object
    weight: int
    slow: bool = False  # left out of the short form


def _await_strike(fault):
    with suppress(AssertionError):
        eventually(lambda: fault.struck, timeout=4)


def _await_successor(run, pair):
    [other] = [each for each in run.pairs if each is not pair]
    eventually(lambda: other.revive().name == lease_holder(run.client), what="the Lease to move")


def through_proxy(trouble, pattern, run, **details):
    with run.leader().proxy.fault(trouble, pattern, **details) as fault:
        _await_strike(fault)
        run.pause()
    return fault.struck


def cut_watches(run):
    return run.leader().proxy.cut_watches()


def expire_watches(run):
    proxy = run.leader().proxy
    with proxy.fault(Trouble.STALL, WATCHES):
        run.pause()
        return proxy.cut_watches(expired=True)


def stall_until_stale(run):
    pair = run.leader()
    with pair.proxy.fault(Trouble.STALL, POD_WATCH):
        eventually(lambda: not pair.usher.is_ready(), what="a stalled watch to make Usher unready")
    return True


def lose_sight_of_lease(run):
    with run.leader().proxy.fault(Trouble.REFUSE, LEASES) as fault:
        time.sleep(3.5)
    return fault.struck


def rotate_token(run):
    run.leader().proxy.rotate_token()
    run.pause()
    return True


def kill_usher(run):
    run.leader().usher.kill()
    return True


def kill_usher_with_bindings_in_flight(run):
    pair = run.leader()
    with pair.proxy.fault(Trouble.HOLD, BINDINGS) as fault:
        _await_strike(fault)
        fault.times = len(fault.struck)  # the next process gets through
        pair.usher.kill()
        run.recover()
        run.pause()
    return fault.struck


def kill_scheduler(run):
    run.leader().scheduler.kill()
    return True


def freeze_leader(run):
    pair = run.leader()
    pair.freeze()
    try:
        _await_successor(run, pair)
        run.pause()
    finally:
        pair.thaw()
    return True


def hand_over_to_a_lagging_standby(run):
    pair = run.leader()
    [standby] = [each for each in run.pairs if each is not pair]
    with standby.proxy.fault(Trouble.STALL, POD_WATCH):
        run.pause()
        pair.scheduler.stop()
        _await_successor(run, pair)
        time.sleep(2)
    return True


def restart_api_server(run):
    run.plane.api_server.kill()
    run.plane.start_api_server()
    return True


def remove_node(run):
    run.client.delete("Node", name := run.random.choice(NODES))
    run.pause()
    return run.client.create(node(name))


def change_node(subresource, change, change_back, run):
    name = run.random.choice(NODES) + subresource
    run.client.patch("Node", name, change)
    run.pause()
    return run.client.patch("Node", name, change_back)


def delete_namespace(run):
    """There is no namespace controller, so this does its part."""
    run.client.create(build.namespace(name := "tenant"))
    for _ in range(3):
        run.churn.submit(BATCH, namespace=name)
    run.pause()
    run.client.delete("Namespace", name)

    def emptied():
        for pod in run.churn.pods(lambda pod: pod.namespace == name):
            run.churn.delete(pod)
        return not run.client.items("Pod", name)

    eventually(emptied, what="the namespace to empty")
    finalized = run.client.get("Namespace", name) | {"spec": {"finalizers": []}}
    return run.client.request("PUT", path_of("Namespace", f"{name}/finalize"), finalized)


def disturb_a_gangs_eviction(run):
    """In the churn single pods are always the cheaper victims, so here only gangs have the room."""
    churn = run.churn

    def bound():
        return len(churn.pods(lambda pod: pod.node))

    with churn.paused():
        churn.empty()
        for _ in range(4):
            churn.add_whole_gang(BATCH, 4, {})
        eventually(lambda: bound() == 16, what="the gangs to start")
        trouble = run.random.choice([Trouble.REFUSE, Trouble.APPLY_THEN_FAIL, Trouble.HOLD])
        with run.leader().proxy.fault(trouble, EVICTIONS) as fault:
            for path in [GUARANTEED[0]] * 6 + [GUARANTEED[1]] * 4:  # two cores more than are free
                churn.submit(path)
            _await_strike(fault)
            run.pause()
        eventually(lambda: bound() == 12 + 10, timeout=90, what="just one gang to make way")
    return fault.struck


_CORDON = [{"spec": {"unschedulable": value}} for value in (True, None)]
_SHRINK = [{"status": {"allocatable": {"cpu": str(cpu)}}} for cpu in (2, NODE_CPU)]

KINDS = {
    "429 with Retry-After": Kind(
        partial(through_proxy, Trouble.REFUSE, EVERYTHING, status=429, seconds=1), 6
    ),
    "5xx before applying": Kind(partial(through_proxy, Trouble.REFUSE, EVERYTHING), 6),
    "5xx after applying": Kind(partial(through_proxy, Trouble.APPLY_THEN_FAIL, WRITES, status=500), 8),
    "5xx, applied later": Kind(partial(through_proxy, Trouble.FAIL_THEN_APPLY, WRITES, status=504), 8),
    "writes held back": Kind(partial(through_proxy, Trouble.HOLD, WRITES), 6),
    "slow replies": Kind(partial(through_proxy, Trouble.SLOW, EVERYTHING, seconds=1), 6),
    "watches stalled": Kind(partial(through_proxy, Trouble.STALL, WATCHES), 6),
    "watches cut": Kind(cut_watches, 5),
    "410 after a gap": Kind(expire_watches, 6),
    "token rotated": Kind(rotate_token, 4),
    "node removed": Kind(remove_node, 5),
    "node cordoned": Kind(partial(change_node, "", *_CORDON), 5),
    "node shrunk": Kind(partial(change_node, "/status", *_SHRINK), 5),
    "namespace deleted": Kind(delete_namespace, 4),
    "trouble while a gang is evicted": Kind(disturb_a_gangs_eviction, 4),
    "Usher killed with Bindings in flight": Kind(kill_usher_with_bindings_in_flight, 5),
    "Usher killed": Kind(kill_usher, 3, slow=True),
    "Lease out of sight": Kind(lose_sight_of_lease, 3, slow=True),
    "scheduler killed": Kind(kill_scheduler, 2, slow=True),
    "leading pair frozen": Kind(freeze_leader, 3, slow=True),
    "failover to a lagging standby": Kind(hand_over_to_a_lagging_standby, 2, slow=True),
    "watch stalled until stale": Kind(stall_until_stale, 1, slow=True),
    "API server restarted": Kind(restart_api_server, 1, slow=True),
}


def deal(random, count, short):
    """Names from shuffled decks: in the short form one of each quick kind, else as many as its weight."""
    deck = [name for name, kind in KINDS.items() for _ in range(not kind.slow if short else kind.weight)]
    names = []
    while len(names) < count:
        names += random.sample(deck, len(deck))
    return names[:count]
