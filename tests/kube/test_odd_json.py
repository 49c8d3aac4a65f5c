import json
import os
import random

import pytest

from app.kube.client import ApiError, parse
from app.kube.decode import read_pod
from app.kube.envelopes import identity_of, read_event, read_page
from app.model import odd_json
from tests.fakes import pod_object

SEEDS = range(int(os.environ.get("USHER_SEEDS", "10")))
TEXTS = ["", "{", "]", '"', "\\", '\\"', '\\\\"[', "é}", "\\ud800", "🙂"]
DEEP = [b'{"f:a":' * levels + b"{}" + b"}" * levels for levels in (*range(900, 1100, 25), 9_900)]
BROKEN = [
    b'{"f:%s":{}}' % key for key in (rb"\ud800", rb"\\\uDC00x", rb"\ud800\u0041", b"\xff", b"\xed\xa0\x80")
]


def document(rng, levels):
    if not levels or rng.random() < 0.2:
        return rng.choice([*TEXTS, 1, None])
    parts = {rng.choice(TEXTS): document(rng, levels - 1) for _ in range(rng.randrange(4))}
    return rng.choice([parts, list(parts.values())])


def emptied(value, levels):
    if isinstance(value, dict):
        return {key: emptied(part, levels - 1) for key, part in value.items() if levels > 1}
    return [emptied(part, levels - 1) for part in value if levels > 1] if isinstance(value, list) else value


@pytest.mark.parametrize("seed", SEEDS)
def test_only_the_deep_parts_go_whatever_the_strings_hold(seed, monkeypatch):
    monkeypatch.setattr(odd_json, "KEPT_LEVELS", 3)
    rng = random.Random(seed)
    whole = [document(rng, 6) for _ in range(20)]
    assert json.loads(odd_json.tamed(json.dumps(whole, ensure_ascii=False).encode())) == emptied(whole, 3)


@pytest.mark.parametrize("fields", [*DEEP, *BROKEN], ids=lambda fields: f"{len(fields)}-{fields[:20]}")
def test_every_reader_takes_a_pod_that_the_api_server_does(fields):
    plain = pod_object("p")
    pod = plain | {"metadata": {"managedFields": [{"fieldsV1": "ODD"}], **plain["metadata"]}}
    odd = json.dumps(pod).encode().replace(b'"ODD"', fields)
    listed = read_page(b'{"metadata":{},"items":[%s]}' % odd).items[0]
    for item in (odd, listed, read_event(b'{"type":"ADDED","object":%s}' % odd).object):
        assert read_pod(item) == read_pod(json.dumps(plain).encode())
        assert (identity_of(item).name, parse(item)["spec"]) == ("p", plain["spec"])


@pytest.mark.parametrize("reader", [parse, read_event])
@pytest.mark.parametrize("body", [b"", b"<html>", b'{"object":' + b"[" * 20_000])
def test_what_is_not_json_stays_an_error(reader, body):
    with pytest.raises(ApiError):
        reader(body)


@pytest.mark.parametrize("reader", [parse, read_event])
def test_a_deep_reply_that_is_too_long_to_tame_is_an_error(reader, monkeypatch):
    monkeypatch.setattr(odd_json, "_MOST_BYTES", 1000)
    with pytest.raises(ApiError):
        reader(b'{"type":"ADDED","object":%s}' % (b"[" * 20_000 + b"]" * 20_000))
