"""Whether anybody needed an eviction, in one view of the cluster.

Holds leave no event, so whoever waits and has quota may have been given any of what is free.
"""

from collections import Counter
from itertools import product

from tests.chaos.facts import Account
from tests.chaos.world import copies, times, total

GRACE = 10 - 1  # seconds past a run time, less what timestamps round off


def overstayed(world, victim, evicted_at):
    """It is past its run time, and in the way of an ask that waited already when it started."""
    if evicted_at < victim.started + victim.run_time + GRACE:
        return False
    asks = [ask for ask in world.asks if ask.pod.created <= victim.started + 1]
    return any(ask.pod.request & victim.request and not world.fits(ask) for ask in asks)


def owed_to(world, victim, evicted):
    """A waiting pod whose guarantee calls for what the victim has, if the victim's queue can spare it."""
    soon = world.only(lambda pod: not pod.leaving and pod.uid not in evicted)
    if not victim.node or _is_protected(soon, victim):
        return None
    others = (ask for ask in world.asks if ask.pod.queue != victim.queue)
    return next((ask.pod for ask in others if _needs(world, soon, ask, victim)), None)


def _is_protected(soon, victim):
    charge, used = soon.charge(victim.request, victim.node), soon.used[Account(victim.queue)]
    guarantee = soon.guarantee(victim.queue)
    surplus = {name: used[name] - guarantee[name] for name in charge if name in guarantee}
    if surplus and all(spare < charge[name] for name, spare in surplus.items()):
        return True
    # A gang that goes whole may leave its queue below the guarantee.
    return not victim.whole and any(0 <= spare < charge[name] for name, spare in surplus.items())


def _is_entitled(soon, pod, node):
    """On that node it would be within its queue's guarantee and its user's limits."""
    charge, guarantee = soon.charge(pod.request, node), soon.guarantee(pod.queue)
    used, named = soon.used[Account(pod.queue)], charge.keys() & guarantee.keys()
    users = [account for account in pod.accounts if account.user]
    return (
        bool(named)
        and all(used[name] + charge[name] <= guarantee[name] for name in named)
        and all(charge[name] <= soon.headroom(user, name, max) for user in users for name in charge)
    )


def _needs(world, soon, ask, victim):
    """Whether every node may be closed to one of its pods, and the victim has a part in that."""
    pod = ask.pod
    entitled = [node for node in world.nodes_for(pod) if _is_entitled(soon, pod, node)]
    if not entitled:
        return False
    claims = _claims(world, soon, pod)
    full = {node: _full_quotas(world, soon, claims, pod, node) for node in world.nodes_for(pod)}
    held = product(
        [each for each in victim.accounts if not each.user], soon.charge(victim.request, victim.node)
    )
    frees_quota = bool(set(held) & {quota for node in entitled for quota in full[node]})
    frees_room = victim.node in entitled
    nodes = [node for node in full if not full[node] or (node == victim.node and not frees_quota)]
    nodes = [node for node in nodes if node not in _in_flavors_too_small(soon, ask, victim)]
    free = total(world.free[node] for node in nodes)
    rivals = Counter({name: _taken(claims, Account("root"), name, free[name]) for name in pod.request})
    for scarce in product(pod.request, repeat=len(nodes)):  # the resource that runs out on each node
        lacks = dict(zip(nodes, scarce, strict=True))
        excess = total(
            Counter({name: soon.free[node][name] - pod.request[name] + 1}) for node, name in lacks.items()
        )
        if excess <= rivals - pod.request and (
            frees_quota or (frees_room and lacks[victim.node] in victim.request)
        ):
            return True
    return False


def _in_flavors_too_small(soon, ask, victim):
    """A gang's like members take one flavor, so another than the victim's is of use only if it takes all."""
    options = soon.options(ask)
    return {
        node
        for charge, nodes in (options if ask.count > 1 and len(options) > 1 else ())
        if victim.node not in nodes
        and (
            soon.lacking(ask.pod, charge)
            or sum(copies(ask.pod.request, soon.free[n]) for n in nodes) < ask.count
        )
        for node in nodes
    }


def _full_quotas(world, soon, claims, pod, node):
    return {
        (account, name)
        for account in pod.accounts
        for name, amount in soon.charge(pod.request, node).items()
        if max(amount, _taken(claims, account, name, world.headroom(account, name, min)))
        > soon.headroom(account, name, min)
    }


def _claims(world, soon, needy):
    """For each leaf: its waiting pods' accounts, what they are owed, and what else they may hold."""
    claims = []
    for leaf in {ask.pod.queue for ask in world.asks}:
        asks = [ask for ask in world.asks if ask.pod.queue == leaf]
        owed = total(_most(world, ask, lambda pod, node: _is_entitled(soon, pod, node)) for ask in asks)
        for name, amount in world.guarantee(leaf).items():
            owed[name] = max(0, min(owed[name], amount - soon.used[Account(leaf)][name]))
        for name in {flavor["resource"] for flavor in world.flavors}:  # every GPU is of some flavor
            flavors = [flavor["name"] for flavor in world.flavors if flavor["resource"] == name]
            owed[name] = min(owed[name], sum(owed[flavor] for flavor in flavors))
        wanted = total(_most(world, ask, lambda pod, node: True) for ask in asks)
        queues = [account for account in asks[0].pod.accounts if not account.user]
        allowed = Counter({name: min(world.headroom(each, name, max) for each in queues) for name in wanted})
        if leaf == needy.queue:  # what its own leaf holds counts towards the guarantee, so is among the owed
            wanted = Counter({name: wanted[name] for name in wanted.keys() - _guaranteed(world, needy)})
        claims.append(({each for ask in asks for each in ask.pod.accounts}, owed, (wanted & allowed) - owed))
    return claims


def _guaranteed(world, pod):
    """The names that count against its queue's guarantee on every node that the pod could use."""
    guarantee, nodes = world.guarantee(pod.queue), world.nodes_for(pod)
    by_flavor = {
        name
        for name in pod.request
        if all(world.charge(Counter([name]), node).keys() & guarantee.keys() for node in nodes)
    }
    return guarantee.keys() | by_flavor


def _most(world, ask, chosen):
    """Its largest charge on any of the chosen nodes."""
    most = Counter()
    for node in world.nodes_for(ask.pod):
        if chosen(ask.pod, node):
            most |= world.charge(ask.pod.request, node)
    return times(ask.count, most)


def _taken(claims, account, name, free):
    """All that is owed in the account, and as much of what is free as others may hold."""
    inside = [(owed[name], held[name]) for accounts, owed, held in claims if account in accounts]
    return sum(owed for owed, _ in inside) + min(max(free, 0), sum(held for _, held in inside))
