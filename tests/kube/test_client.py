import asyncio

import pytest
from aiohttp import web

from app.kube.client import ApiError, NotLeading, backoff
from tests.fakes import cut, failure, hang, running, until

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    ("reply", "status", "may_have_applied", "transient"),
    [
        pytest.param(lambda: failure(403), 403, False, False, id="forbidden"),
        pytest.param(lambda: failure(429), 429, False, True, id="throttled"),
        pytest.param(lambda: failure(500), 500, True, True, id="server-error"),
        pytest.param(lambda: web.Response(status=502, text="<html>"), 502, True, True, id="a-proxy's-page"),
        pytest.param(lambda: cut, 0, True, True, id="cut"),
        pytest.param(lambda: hang, 0, True, True, id="no-reply"),
    ],
)
async def test_a_failure_says_whether_the_write_may_have_landed(
    api, reply, status, may_have_applied, transient
):
    api.script("POST", "/x", reply())
    with pytest.raises(ApiError) as caught:
        await api.client.pool(1).send("POST", "/x", {}, seconds=1)
    error = caught.value
    assert (error.status, error.may_have_applied, error.transient) == (status, may_have_applied, transient)
    assert len(api.requests) == 1


async def test_a_failed_connect_surely_wrote_nothing(api):
    await api.stop_listening()
    with pytest.raises(ApiError) as caught:
        await api.client.pool(1).send("POST", "/x", {})
    assert not caught.value.may_have_applied


async def test_a_rotated_token_is_picked_up_after_a_401(api):
    api.token = "second"
    api.script("GET", "/x", failure(401), {"fine": True})
    assert await api.client.pool(1).get("/x") == {"fine": True}
    assert [request.authorization for request in api.requests] == ["Bearer first", "Bearer second"]


async def test_a_full_pool_holds_up_no_other(api):
    slow, fast = api.client.pool(1), api.client.pool(1)
    api.script("POST", "/slow", hang)
    async with running(slow.send("POST", "/slow"), slow.send("POST", "/behind")):
        await until(lambda: api.requests)
        await fast.send("POST", "/bind")
        assert [request.path for request in api.requests] == ["/slow", "/bind"]


async def test_a_write_that_queued_while_leading_is_not_sent_once_the_lead_is_lost(api):
    leading = True

    async def lose_the_lead(request):
        nonlocal leading
        leading = False
        return web.Response()

    pool = api.client.pool(1, lambda: leading)
    api.script("POST", "/x", lose_the_lead)
    _, second = await asyncio.gather(pool.send("POST", "/x"), pool.send("POST", "/x"), return_exceptions=True)
    assert isinstance(second, NotLeading)
    assert len(api.requests) == 1


def test_backoff_is_jittered_capped_and_no_less_than_the_server_asked():
    pauses = {backoff(10_000, ApiError("", 429, retry_after=7)) for _ in range(20)}
    assert len(pauses) > 1
    assert all(7 < pause <= 12 for pause in pauses)
