"""Whatever stands in any field, a decoder raises DecodeError or returns a value of the declared types."""

import dataclasses
import json
import math
import types
import typing
from collections.abc import Mapping
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.kube import decode
from app.model import names
from app.model.cluster import NamespaceFacts
from app.model.pod import PodFacts
from tests.kube.decode.samples import EVERYTHING, FULL_GROUP, a_pod

DECODERS = [getattr(decode, name) for name in decode.__all__ if name.startswith("decode_")]
ODD_VALUES = [None, True, -1, 2**64 - 1, 1.5, "", "x", [], [None], [1], ["x"], [{}], {}, {"x": 1}, {"x": []}]
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=5,
)
field_types = cache(typing.get_type_hints)


def conforms(value, declared):
    origin, arguments = typing.get_origin(declared), typing.get_args(declared)
    if declared is typing.Any:
        return True
    if origin in (types.UnionType, typing.Union):
        return any(conforms(value, option) for option in arguments)
    if origin is Mapping:
        return all(conforms(k, arguments[0]) and conforms(v, arguments[1]) for k, v in value.items())
    if origin in (tuple, frozenset):
        return type(value) is origin and all(conforms(item, arguments[0]) for item in value)
    if type(value) is not declared:
        return False
    if dataclasses.is_dataclass(declared) or hasattr(declared, "_replace"):
        return all(conforms(getattr(value, name), kind) for name, kind in field_types(declared).items())
    return declared is not float or math.isfinite(value)


def paths(value):
    yield ()
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from ((key, *rest) for rest in paths(value[key]))


def replaced(value, path, new):
    if not path:
        return new
    changed = value.copy()
    changed[path[0]] = replaced(value[path[0]], path[1:], new)
    return changed


@pytest.mark.parametrize("decoder", DECODERS)
def test_an_odd_value_in_each_field(decoder):
    declared, refused = field_types(decoder)["return"], 0
    sample = EVERYTHING
    if decoder is decode.decode_service:  # its selector alone is a plain map
        sample = replaced(sample, ("spec", "selector"), {"tier": "web"})
    for path in paths(sample):
        for odd in ODD_VALUES:
            try:
                assert conforms(decoder(replaced(sample, path, odd)), declared), (path, odd)
            except decode.DecodeError:
                assert path[:2] != ("metadata", "annotations")
                refused += 1
    assert refused


def test_a_pod_is_the_same_from_its_json_as_from_its_parsed_form():
    def outcome(read, pod):
        try:
            return read(pod)
        except decode.DecodeError:
            return "refused"

    for path in paths(EVERYTHING):
        for pod in (replaced(EVERYTHING, path, odd) for odd in ODD_VALUES):
            assert outcome(decode.read_pod, json.dumps(pod).encode()) == outcome(decode.decode_pod, pod), path


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.sampled_from(list(paths([FULL_GROUP]))), ANY_JSON)
def test_any_json_in_a_task_group(path, value):
    pod = a_pod(annotations={names.TASK_GROUPS: json.dumps(replaced([FULL_GROUP], path, value))})
    assert conforms(decode.decode_pod(pod), PodFacts)


@settings(derandomize=True, deadline=None)
@given(st.text() | ANY_JSON.map(json.dumps))
def test_any_text_in_every_annotation(text):
    pod = a_pod(annotations=dict.fromkeys(EVERYTHING["metadata"]["annotations"], text), nodeName="n1")
    assert conforms(decode.decode_pod(pod), PodFacts)
    assert conforms(decode.decode_namespace(pod), NamespaceFacts)
