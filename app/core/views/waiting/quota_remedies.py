"""How far each limit in a pod's way would have to give, for it and for those that go first."""

from itertools import chain

from app.core.base.jobs import Sliced
from app.core.books.state import State
from app.core.records.asks import Lane
from app.core.records.queues.accounts import Account
from app.core.views.waiting.rivals import Claim, Limits, add_up, rivals_of, waiting_claims
from app.model import advice
from app.model import refusals as r
from app.model.advice import Ahead, Shortfall
from app.model.resources import tightest

_ROUNDS = 6
_FOR_QUOTA = (r.OverQuota, r.TooLargeForQuota, r.TooManyApplications, r.QuotaKept)


def quota_remedies(state: State, own: Claim) -> Sliced[list[str]]:
    limited = [account for account in own.app.accounts if account.is_limited]

    def competes(lane: Lane) -> bool:
        app = lane.asks.first().app
        in_other_flavors = lane.refusal.alternatives if isinstance(lane.refusal, r.NoRoom) else ()
        could_start = (
            lane.refusal is None
            or isinstance(lane.refusal, _FOR_QUOTA)
            or any(isinstance(refusal, _FOR_QUOTA) for _, refusal in in_other_flavors)
            or bool(lane.asks.first().reservation)
        )
        return could_start and app is not None and any(each in app.accounts for each in limited)

    others = yield from waiting_claims(state, own, competes)
    # Shares are measured by a max, so to raise it may let others go first, who need it raised further.
    first, contested = list[Claim](), False
    raised = yield from _raised(limited, own, first, {})
    for _ in range(_ROUNDS):
        first, contested = yield from rivals_of(own, others, raised)
        before, raised = raised, (yield from _raised(limited, own, first, raised))
        if raised == before:
            break
    else:
        first, raised = others, (yield from _raised(limited, own, others, raised))
    shortfalls = [each for account in limited if (each := _shortfall(account, own, first, raised))]
    if not shortfalls:
        return []
    most = tightest(account.max for account in limited)
    as_requested = {flavor.name: flavor.resource for flavor in state.nodes.flavors.all}
    too_large = tightest(
        {as_requested.get(name, name): limit}
        for name, limit in most.items()
        if own.charge.get(name, 0) > limit
    )
    ahead = Ahead(sum(each.pods for each in first), contested=contested)
    return advice.for_limits(shortfalls, ahead, too_large, own.pods, has_node=own.has_node)


def _raised(accounts: list[Account], own: Claim, first: list[Claim], so_far: Limits) -> Sliced[Limits]:
    """The least maxima that take them all. Those of other resources than its own stay as they are."""
    raised = {}
    for account in accounts:
        charges = (each.charge for each in first if account in each.app.accounts)
        needed = yield from add_up(chain([account.used, account.promised, own.charge], charges))
        raised[account] = {
            name: max(limit, needed[name]) if name in own.charge else limit
            for name, limit in so_far.get(account, account.max).items()
        }
    return raised


def _shortfall(account: Account, own: Claim, first: list[Claim], raised: Limits) -> Shortfall | None:
    needed = {
        name: amount for name, amount in raised[account].items() if amount > account.max.get(name, amount)
    }
    apps = {each.app for each in (own, *first) if account in each.app.accounts and not each.app.counted}
    running = account.running + len(apps) if own.app in apps else 0
    excess = {name: amount - account.max[name] for name, amount in needed.items()}
    too_many = max(running - account.max_applications, 0) if account.max_applications else 0
    can_end = too_many <= account.running and all(
        n <= account.used.get(name, 0) for name, n in excess.items()
    )
    if not (needed or too_many):
        return None
    return Shortfall(account.owner, needed, excess, running if too_many else 0, too_many, can_end)
