"""Two replicas and one stored usage history, with an API server that sometimes refuses."""

import asyncio

import pytest

from app.kube.client import ApiError
from app.kube.events import ObjectReference
from app.kube.usage_map import StoredUsage
from app.service.bookkeeping import Bookkeeper
from tests.core.world import queue
from tests.web.api.test_usage import HOUR, Metered


class FakeMap:
    subject = ObjectReference("ConfigMap", "usher", "usher-usage")

    def __init__(self):
        self.stored, self.refusal = StoredUsage(), 0

    async def read(self):
        return self.stored

    async def write(self, over, version, packed):
        if self.refusal:
            raise ApiError("no", self.refusal)
        self.stored = StoredUsage(f"{over.revision}+", version, packed, is_empty=False)
        return self.stored.revision


class Replica(Metered):
    def __init__(self, store):
        super().__init__(queue("a"), root={"properties": {"fairshare.halflife": "1h"}})
        self.status.clock = lambda: self.now
        self.keeper = Bookkeeper(self.status, self, store, lambda: True, [].append)

    def tell(self, event, *arguments):
        event(*arguments, self.now)


@pytest.mark.parametrize(("status", "problem"), [(403, "forbidden"), (404, "no_namespace"), (409, "failing")])
def test_a_refused_save_is_reported_and_made_up_for(status, problem):
    store = FakeMap()
    leader, later = Replica(store), Replica(store)
    leader.start("p", 2, "a")
    store.refusal = status
    asyncio.run(leader.run(HOUR).keeper.close())
    assert (leader.status.usage.saving.problem, store.stored.is_empty) == (problem, True)

    leader.delete("p")
    store.refusal = 0
    asyncio.run(leader.run(HOUR).keeper.close())
    asyncio.run(later.run(2 * HOUR).keeper.load())
    assert leader.status.usage.saving.problem is None
    assert later.core_hours() == {("root.a", "ann"): 2}


def test_a_standby_that_takes_over_adds_only_what_came_after_the_last_save():
    store = FakeMap()
    leader, standby = Replica(store), Replica(store)
    leader.start("before-its-time", 1, "a", "bob")
    for replica in (leader, standby):
        replica.start("long", 1, "a")
        replica.start("short", 4, "a")
        replica.run(HOUR)
    asyncio.run(leader.keeper.close())
    standby.run(HOUR / 2).delete("short")
    standby.run(HOUR / 2).save()  # it has counted further than the leader had

    asyncio.run(standby.keeper.close())

    assert standby.core_hours() == {("root.a", "ann"): 8, ("root.a", "bob"): 1}
    assert store.stored.revision == "++"
