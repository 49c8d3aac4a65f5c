"""The wire protocol, over a real listener, with the core's answers scripted."""

import asyncio
import json
from itertools import product
from types import SimpleNamespace

import httpx
import pytest

from app.kube.decode import decode_pod
from app.model.refusals import BindFailed, NotActing, RoomKept
from app.model.wording import describe
from app.web.http.listener import Address, Listener
from app.web.http.protocol import MAX_HEAD_BYTES
from app.web.webhooks import extender
from tests.fakes import pod_object, running
from tests.kube.decode.test_fuzz import ODD_VALUES, paths, replaced

pytestmark = pytest.mark.anyio

POD = pod_object("p")


def nodes(*names):
    return {"items": [{"metadata": {"name": name}, "spec": {}} for name in names]}


class Core:
    """Likes only the node called `good`."""

    def __init__(self):
        self.asked = 0
        self.timed = []

    def filter(self, pod, offered):
        self.asked += 1
        if pod.name == "cursed":
            raise KeyError(pod.name)
        return SimpleNamespace(passed=[name for name in offered if name == "good"], refusal=RoomKept())

    def prioritize(self, pod, offered):
        self.asked += 1
        return [10 * (name == "good") for name in offered]

    async def bind(self, uid, node):
        self.asked += 1
        return None if node == "good" else BindFailed("no")

    def preempt(self, pod, proposals):
        self.asked += 1
        return {node: list(uids) if node == "good" else [] for node, uids in proposals.items()}


@pytest.fixture
def core():
    return Core()


@pytest.fixture
async def http(core):
    listener = Listener(Address("127.0.0.1", 0))
    app = extender.create_extender(core, decode_pod, lambda verb, seconds: core.timed.append(verb))
    client = httpx.AsyncClient(
        base_url=f"http://{listener.address}", trust_env=False, verify=False, timeout=30
    )
    async with running(listener.serve(app)), client:
        yield client


async def test_replies_take_the_form_of_the_request(http, core):
    kept = "Usher: " + describe(RoomKept())
    approved = {"NodeNameToMetaVictims": {"good": {"Pods": [{"UID": "uid-p"}], "NumPDBViolations": 1}}}
    by_uid, whole = ({"Pods": [pod], "NumPDBViolations": 1} for pod in ({"UID": "uid-p"}, POD))
    cases = [
        ("filter", {"NodeNames": ["bad", "good"], "Nodes": None}, {"NodeNames": ["good"]}),
        ("filter", {"NodeNames": None, "Nodes": nodes("bad", "good")}, {"Nodes": nodes("good")}),
        ("filter", {"NodeNames": ["bad"]}, {"NodeNames": [], "FailedAndUnresolvableNodes": {"bad": kept}}),
        ("filter", {"Nodes": nodes("bad")}, {"Nodes": nodes(), "FailedAndUnresolvableNodes": {"bad": kept}}),
        ("filter", {"NodeNames": []}, {"NodeNames": []}),
        ("filter", {"Nodes": {"items": None}}, {"Nodes": nodes()}),
        ("prioritize", {"NodeNames": ["good"]}, [{"Host": "good", "Score": 10}]),
        ("prioritize", {"Nodes": nodes("bad")}, [{"Host": "bad", "Score": 0}]),
        ("bind", {"PodUID": "u", "Node": "good"}, {"Error": ""}),
        ("bind", {"PodUID": "u", "Node": "bad"}, {"Error": "Usher: " + describe(BindFailed("no"))}),
        ("preempt", {"NodeNameToMetaVictims": {"good": by_uid, "bad": {"Pods": None}}}, approved),
        ("preempt", {"NodeNameToMetaVictims": None, "NodeNameToVictims": {"good": whole}}, approved),
    ]
    for verb, request, expected in cases:
        response = await http.post(f"/{verb}", json={"Pod": POD, **request})
        assert (response.status_code, response.json()) == (200, expected)
    assert core.timed == [verb for verb, _, _ in cases]


@pytest.mark.parametrize("path", ["/bind/", "//bind", "//bind/"])
async def test_a_verb_may_be_configured_with_slashes(http, core, path):
    response = await http.post(http.base_url.copy_with(path=path), json={"PodUID": "u", "Node": "good"})
    assert (response.status_code, core.asked, core.timed) == (200, 1, ["bind"])


async def test_a_malformed_request_is_explained_and_never_reaches_the_core(http, core):
    for verb, request, problem in [
        ("filter", b'{"Pod": {"metad', "not JSON"),
        ("filter", b"[" * 100_000, "not JSON"),
        ("filter", b"\xff", "not JSON"),
        ("filter", b"null", "a JSON object"),
        ("filter", {"Pod": POD}, "neither NodeNames nor Nodes"),
        ("filter", {"NodeNames": ["good"]}, "Pod is missing"),
        ("filter", {"Pod": {"metadata": {}}, "NodeNames": ["good"]}, "uid is missing"),
        ("filter", {"Pod": POD | {"spec": 3}, "NodeNames": ["good"]}, "cannot be read"),
        ("filter", {"Pod": POD, "NodeNames": "good"}, "a list of names"),
        ("prioritize", {"Pod": POD, "NodeNames": [["good"]]}, "a list of names"),
        ("prioritize", {"Pod": POD, "Nodes": {"items": [{}]}}, "metadata is missing"),
        ("bind", {"Node": "good"}, "PodUID is missing"),
        ("bind", {"PodUID": "u", "Node": 3}, "Node is missing"),
        ("preempt", {"Pod": POD}, "neither"),
        ("preempt", {"Pod": POD, "NodeNameToMetaVictims": {"good": {"Pods": [1]}}}, "a list of objects"),
    ]:
        response = await http.post(
            f"/{verb}", **{"content" if isinstance(request, bytes) else "json": request}
        )
        assert response.status_code == 400
        assert problem in response.json()["Error"]
    for response, status in [(await http.get("/filter"), 405), (await http.post("/other"), 404)]:
        assert response.status_code == status
        assert response.json()["Error"].startswith("Usher: the webhooks")
    assert core.asked == 0


async def test_the_size_limit_holds_whether_or_not_the_length_is_declared(http, monkeypatch):
    async def chunks():
        for _ in range(3):
            yield b" " * 50

    monkeypatch.setattr(extender, "MAX_BODY_BYTES", 100)
    for content in (b" " * 101, chunks()):
        response = await http.post("/filter", content=content)
        assert response.status_code == 413
        assert "limit of 100 bytes" in response.json()["Error"]


async def test_five_thousand_whole_nodes_are_admitted(http):
    offered = nodes("good", *map(str, range(4999)))
    for node in offered["items"]:
        node["status"] = {"images": "x" * 10_000}
    response = await http.post("/filter", json={"Pod": POD, "Nodes": offered})
    assert response.json() == {"Nodes": {"items": offered["items"][:1]}}


async def test_a_failure_for_one_pod_leaves_the_next_unharmed(http):
    for pod, status in [(pod_object("cursed"), 500), (POD, 200)]:
        assert (await http.post("/filter", json={"Pod": pod, "NodeNames": ["good"]})).status_code == status


async def test_a_standby_answers_with_an_error_which_the_scheduler_retries_unwoken(http, core):
    core.filter = lambda *_: SimpleNamespace(passed=[], refusal=NotActing(standby=True))
    reply = (await http.post("/filter", json={"Pod": POD, "NodeNames": ["good"]})).json()
    assert reply == {"NodeNames": [], "Error": "Usher: " + describe(NotActing(standby=True))}


VICTIMS = {"good": {"Pods": [{"UID": "uid-p", **POD}], "NumPDBViolations": 1}}
REQUESTS = [
    ("filter", {"Pod": POD, "NodeNames": ["good"]}),
    ("prioritize", {"Pod": POD, "Nodes": nodes("good")}),
    ("bind", {"PodUID": "uid-p", "Node": "good"}),
    ("preempt", {"Pod": POD, "NodeNameToMetaVictims": VICTIMS}),
    ("preempt", {"Pod": POD, "NodeNameToVictims": VICTIMS}),
]


@pytest.mark.parametrize(("verb", "good"), REQUESTS)
async def test_whatever_stands_in_any_field_is_answered_or_refused_unheard(http, core, verb, good):
    for path, odd in product(paths(good), ODD_VALUES):
        asked = core.asked
        response = await http.post(f"/{verb}", content=json.dumps(replaced(good, path, odd)))
        assert response.status_code in (200, 400), (path, odd)
        assert response.status_code == 200 or (response.json()["Error"] and core.asked == asked)


async def test_a_reply_that_cannot_be_written_is_an_error(http):
    node = {"metadata": {"name": "good"}, "spec": json.loads("[" * 300 + "]" * 300)}
    response = await http.post("/filter?ignored", json={"Pod": POD, "Nodes": {"items": [node]}})
    assert response.status_code == 500


BIND = b'POST /bind HTTP/1.1\r\ncontent-length: 28\r\n\r\n{"PodUID":"u","Node":"good"}'


@pytest.mark.parametrize(
    ("sent", "problem"),
    [
        (b"\x16\x03\x01 a TLS handshake", b"Invalid HTTP request"),
        (b"POST /bind HTTP/1.1\r\nLong: " + b"x" * MAX_HEAD_BYTES, b"the headers pass the limit"),
        (BIND + BIND, b"not answered yet"),
    ],
    ids=["no-http", "endless-head", "pipelined"],
)
async def test_what_no_scheduler_sends_is_refused_and_hung_up_on(http, sent, problem):
    reader, writer = await asyncio.open_connection(http.base_url.host, http.base_url.port)
    writer.write(sent)
    reply = await asyncio.wait_for(reader.read(), 20)
    writer.close()
    assert reply.startswith(b"HTTP/1.1 400") and problem in reply


async def test_a_call_that_comes_a_byte_at_a_time_is_answered_on_a_connection_that_stays(http):
    reader, writer = await asyncio.open_connection(http.base_url.host, http.base_url.port)
    for _ in range(2):
        for byte in BIND:
            writer.write(bytes([byte]))
            await asyncio.sleep(0.001)
        assert (await asyncio.wait_for(reader.readuntil(b"}"), 20)).endswith(b'{"Error":""}')
    writer.close()
