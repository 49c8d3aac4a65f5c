"""Which asks share a lane."""

from collections.abc import Hashable
from typing import NamedTuple

from app.core.records.application import Application
from app.core.records.asks import Ask
from app.core.records.queues.accounts import Account
from app.core.records.queues.meters import UsageMeter
from app.core.records.queues.queue import Queue
from app.core.records.run_time import RunTime
from app.core.records.shapes import AskShape


class LaneKey(NamedTuple):
    """All that can make one single pod's answer differ from another's."""

    accounts: tuple[Account, ...]
    owner: Application | None
    user: UsageMeter | None
    starts_application: bool
    shape: AskShape
    charge: frozenset[tuple[str, int]] | None  # where it is more than the request
    priority: int
    run_time: RunTime
    may_preempt: bool
    gated: bool
    evicted_in_vain: bool
    lapses: int  # each one delays its preemption further
    doubts: object  # true if Usher may be unable to tell where it could run
    replaces: bool
    group: Hashable  # of its gang, whose running members may decide its flavor


def lane_terms(ask: Ask, has_flavors: bool) -> tuple[Hashable, Queue | None, Application | None, bool]:
    """The key, queue, owner and gating of the lane that suits the ask. Asks with equal keys share one."""
    app, gated = ask.app, ask.is_gated
    urgent = app is None or app.queue is None or ask.urgent or bool(ask.required_node or ask.plan)
    owner = None
    key: Hashable = ask
    if app and app.queue and not urgent:
        if app.counted and app.queue.allowance.properties.fair_applications:
            owner = app
        if not ask.is_gang:
            pod, facts = ask.pods[0], ask.pods[0].facts
            starts = not app.counted and any(account.max_applications for account in app.accounts)
            key = LaneKey(
                app.accounts,
                owner,
                app.user_meter,
                starts,
                ask.shape,
                None if pod.charge == ask.request else frozenset(pod.charge.items()),
                ask.priority,
                ask.longest_run,
                facts.may_preempt,
                gated,
                ask.evicted_in_vain,
                ask.lapses,
                facts.unchecked
                or (facts.devices and facts.devices.unmade)
                or bool(facts.failed_attempt and facts.failed_attempt.cause),
                ask.replaces,
                (pod.gang, pod.gang.group_of(pod)) if has_flavors and pod.gang else None,
            )
    return key, None if urgent else ask.queue, owner, gated
