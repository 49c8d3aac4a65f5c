"""Requests that no API server would send. What it does send is in tests/e2e/test_admission.py."""

import asyncio

import httpx
import orjson
import pytest

from app.kube.decode import decode_pod
from app.model.webhooks import Changes
from app.web.webhooks.admission import MAX_REQUEST_BYTES, AdmissionWebhook
from tests.kube.decode.samples import a_pod, container
from tests.kube.decode.test_fuzz import paths, replaced

POD = a_pod(labels={"a": "b"}, annotations={"c": "d"}, schedulingGates=[{"name": "other"}])
REVIEW = {
    "request": {
        "uid": "1",
        "kind": {"group": "", "kind": "Pod"},
        "operation": "UPDATE",
        "namespace": "team",
        "userInfo": {"username": "ana", "groups": ["dev"]},
        "object": POD,
        "oldObject": POD,
    }
}


class ChangesEverything:
    ready = True

    async def review(self, request):
        return Changes({"x": "y"}, {"x": "y"}, "yunikorn", gate=True)

    async def review_config_map(self, namespace, name, config_map):
        return Changes()


def call(path="/mutate", method="POST", reviewer=None, **options):
    async def send():
        transport = httpx.ASGITransport(AdmissionWebhook(reviewer or ChangesEverything(), decode_pod))
        async with httpx.AsyncClient(transport=transport, base_url="https://usher", verify=False) as client:
            return await client.request(method, path, **options)

    return asyncio.run(send())


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ({"path": "/other"}, 404, "the paths are"),
        ({"method": "GET"}, 405, "POST only"),
        ({"content": b"{"}, 400, "not JSON"),
        ({"content": b"[" * 10**5}, 400, "not JSON"),
        ({"json": {}}, 400, "not an AdmissionReview"),
        ({"headers": {"content-length": str(MAX_REQUEST_BYTES + 1)}}, 413, "larger than the limit"),
    ],
)
def test_a_bad_request_is_named(options, status, message):
    response = call(**options)
    assert response.status_code == status
    assert message in response.json()["message"]


def test_no_wrong_type_gets_as_far_as_an_internal_error():
    reviews = (replaced(REVIEW, path, odd) for path in paths(REVIEW) for odd in (None, 1, "x", [1], {"x": 1}))
    assert {call(json=review).status_code for review in reviews} == {200, 400}


def test_an_invalid_pod_is_refused_in_words():
    review = replaced(REVIEW, ("request", "object"), a_pod(containers=[container(cpu="-1")]))
    response = call(json=review).json()["response"]
    assert (response["uid"], response["allowed"]) == ("1", False)
    assert response["status"]["message"] == "the pod is not valid: cpu: '-1' is negative"


def test_nothing_is_answered_before_the_namespaces_are_known():
    reviewer = ChangesEverything()
    assert call("/health", "GET", reviewer).status_code == 200
    reviewer.ready = False
    assert call("/health", "GET", reviewer).status_code == 503
    assert call(reviewer=reviewer, json=REVIEW).status_code == 503


def test_a_pod_that_is_nested_thousands_deep_is_reviewed_like_any_other():
    deep = orjson.Fragment("[" * 5000 + "]" * 5000)
    pod = POD | {"metadata": POD["metadata"] | {"managedFields": [{"fieldsV1": deep}]}}
    review = {"request": REVIEW["request"] | {"object": pod, "oldObject": pod}}
    assert call(content=orjson.dumps(review)).json() == call(json=REVIEW).json()
