import asyncio
import time

import httpx
import pytest

from app.kube.watch import SILENCE_SECONDS, WatchHealth
from app.service.leadership import Leadership, after_taking_over
from app.service.supervisor import Supervisor
from app.web.api.routes import create_api
from tests.fakes import until

FILTER = {"path": "/filter"}


def test_the_core_hears_of_a_stale_view_before_it_leads_and_of_each_change_once(status, driver):
    looks, stepped_down = iter([True, True, False]), []
    leadership = Leadership(status, driver, lambda: next(looks), lambda: stepped_down.append(True))
    status.watches = [WatchHealth("pods")]
    assert [leadership.leads() for _ in range(3)] == [True, True, False]
    assert driver.engine.calls == [("set_stale", True), ("set_leading", True), ("set_leading", False)]
    assert stepped_down == [True]


def test_readiness_needs_a_complete_and_current_view(status):
    pods = WatchHealth("pods")
    status.watches = [pods]
    assert status.why_unready() == "still listing pods"
    pods.synced, pods.broken, pods.last_contact = True, False, time.monotonic()
    assert status.why_unready() == ""
    pods.last_contact -= SILENCE_SECONDS + 1
    assert status.why_unready() == "the view of pods is stale"


@pytest.mark.anyio
async def test_a_dead_task_fails_liveness(status):
    async def doomed():
        raise KeyError("private")

    tasks = Supervisor()
    status.dead_tasks = tasks.dead
    async with httpx.AsyncClient(
        transport=httpx.ASGITransport(create_api(status)), base_url="http://x"
    ) as http:
        assert (await http.get("/healthz")).status_code == 200
        tasks.start("the watch", doomed())
        await until(lambda: tasks.dead)
        response = await http.get("/healthz")
    assert (response.status_code, response.text) == (503, "the watch died: KeyError\n")


@pytest.mark.anyio
async def test_a_filter_call_waits_for_a_take_over_but_not_for_ever(status, monkeypatch):
    answered = []

    async def extender(*_):
        answered.append(status.engine.acting)

    patient, status.engine.acting = after_taking_over(extender, status), False
    asyncio.get_running_loop().call_later(0.05, setattr, status.engine, "acting", True)
    await patient(FILTER, None, None)
    assert status.why_scheduler_should_yield() == ""
    status.engine.acting = False
    monkeypatch.setattr("app.service.leadership._TAKE_OVER_POLLS", 2)
    await patient(FILTER, None, None)
    assert answered == [True, False]
    assert status.why_scheduler_should_yield().endswith("cannot act: it cannot confirm the Lease")
    status.turned_scheduler_away -= 10
    assert status.why_scheduler_should_yield() == ""


@pytest.mark.anyio
async def test_a_slow_start_costs_the_scheduler_its_lease_only_once(status, monkeypatch):
    async def extender(*_):
        pass

    monkeypatch.setattr("app.service.leadership._TAKE_OVER_POLLS", 1)
    status.engine.acting = status.engine.ready = False
    patient = after_taking_over(extender, status)
    await patient(FILTER, None, None)
    assert status.why_scheduler_should_yield().endswith("still rebuilding the queues")
    monkeypatch.setattr("app.service.leadership._YIELD_WHILE_STARTING", 0)
    status.turned_scheduler_away -= 10
    await patient(FILTER, None, None)
    assert status.why_scheduler_should_yield() == ""
