import pytest

from app.kube import optional
from app.kube.decode import decode_priority_class
from app.kube.optional import OptionalKind, OptionalWatch
from app.model.cluster import UnreadableKind
from tests.fakes import failure, running, until
from tests.kube.test_watch import page

pytestmark = pytest.mark.anyio

KIND = OptionalKind("example.com", "things", decode_priority_class, "thinking", ("v2", "v1"))
V2, V1 = "/apis/example.com/v2/things", "/apis/example.com/v1/things"
REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
THING = {"metadata": {"name": "a", "uid": "1"}}


@pytest.fixture
async def watch(api, inbox, monkeypatch):
    monkeypatch.setattr(optional, "LOOK_SECONDS", 0.01)
    return OptionalWatch(api.client.pool(0), inbox, KIND)


def may_watch(api, *answers):
    api.script("POST", REVIEWS, *({"status": {"allowed": answer}} for answer in answers))


def told(inbox):
    return [
        ("off: " + facts.cause if event == "seen" else "on") if isinstance(facts, UnreadableKind) else event
        for event, facts in inbox.calls
    ]


async def test_a_kind_comes_on_once_it_is_granted_installed_and_listed(api, inbox, watch):
    api.script("GET", V2, failure(403), failure(404), failure(404), failure(404))
    api.script("GET", V1, failure(404), page(), page(), page(THING))
    may_watch(api, False, True)
    async with running(watch.run()):
        await until(lambda: watch.off is None)
    offs = [f"off: {cause}" for cause in ("not read yet", "forbidden", "not installed", "forbidden")]
    assert told(inbox) == [*offs, "seen", "on"]


@pytest.mark.parametrize(("code", "cause"), [(403, "forbidden"), (404, "not installed")])
async def test_a_kind_that_is_taken_away_goes_off_before_its_objects_go(api, inbox, watch, code, cause):
    api.script("GET", V2, page(), page(THING), page(), page(THING))
    api.script("WATCH", V2, failure(500), failure(code))
    may_watch(api, True, True)
    async with running(watch.run()):
        await until(lambda: len(api.seen("WATCH")) == 3 and watch.off is None)
    assert told(inbox) == ["off: not read yet", "seen", "on", f"off: {cause}", "gone", "seen", "on"]


@pytest.mark.parametrize("good_replies", [0, 1])
async def test_a_kind_that_keeps_failing_does_not_hold_up_the_start(api, watch, good_replies):
    api.script("GET", V2, *[page()] * good_replies, *(failure(500) for _ in range(20)))
    may_watch(api, True)
    async with running(watch.run()):
        await watch.first_answer()
    assert watch.off.cause == "not read yet"
