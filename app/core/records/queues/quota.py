"""An ask against its accounts: whether it fits their limits, and whether a guarantee covers it."""

from collections.abc import Iterable

from app.core.records.application import Application
from app.core.records.asks import Ask
from app.core.records.queues.accounts import QuotaRefusal, check_applications, check_size, check_usage
from app.core.records.queues.queue import Queue
from app.model.resources import Resources


def check_quota(ask: Ask, charge: Resources | None = None) -> QuotaRefusal | None:
    """For its own charge, or the one given."""
    app, charge = ask.app, charge or ask.charge
    if app is None:
        return None
    too_many = None if app.counted else check_applications(app.accounts, joining=1)
    if refusal := too_many or check_usage(app.accounts, charge, promised=ask.plan is not None):
        return check_size(app.accounts, charge, len(ask.pods)) or refusal
    return None


def check_held(app: Application, names: Iterable[str]) -> QuotaRefusal | None:
    """Whether a hold still fits. A limit may have been lowered, or a pod grown, since it was granted."""
    refusal = None if app.has_run else check_applications(app.accounts, joining=0)
    return refusal or check_usage(app.accounts, dict.fromkeys(names, 0), promised=True)


def guarantor(ask: Ask, charge: Resources | None = None) -> Queue | None:
    """The closest queue that guarantees something the ask wants, if the ask fits what is left of that."""
    leaf, charge, found = ask.queue, charge or ask.charge, None
    for queue in leaf.lineage if leaf else ():
        for name, amount in queue.allowance.guaranteed.items():
            if name in charge:
                if queue.settled(name) + charge[name] > amount:
                    return None
                found = queue
        if found:
            break
    return found
