from itertools import pairwise

import pytest

from app.core.base.effort import Effort
from app.core.nodes.devices import selectors
from app.core.nodes.devices.cel_library import semver
from app.core.nodes.devices.selectors import DeviceSelector
from app.model.devices import DeviceFacts

A, C = 'device.attributes["d.io"]', 'device.capacity["d.io"]'


def gpu(uuid="0", model="h100"):
    attributes = {"d.io/model": model, "d.io/uuid": uuid, "d.io/index": 3, "d.io/ecc": True}
    return DeviceFacts(f"d.io/pool/{uuid}", attributes, {"d.io/cuda": "12.10.0"}, {"d.io/memory": "80Gi"})


@pytest.mark.parametrize(
    ("expression", "verdict"),
    [
        ('device.driver == "d.io"', True),
        (f'{A}.model in ["a100", "h100"] && {A}.index < 4 && {A}.ecc', True),
        (f'{A}.model.upperAscii().matches("^A")', False),
        (f'cel.bind(a, {A}, a.index == 3 && a.?absent.orValue("x") == "x")', True),
        ('has(device.attributes["other.io"].model)', False),
        (f'{A}.exists(name, name.startsWith("uu"))', True),
        (f'{C}.memory.compareTo(quantity("81920Mi")) == 0 && {C}.memory == quantity("80Gi")', True),
        (f'{C}.memory.isGreaterThan(quantity("85G")) && {C}.memory.isLessThan(quantity("86G"))', True),
        (f'{C}.memory.sub(quantity("79Gi")).add(1).asInteger() == 1073741825', True),
        ('quantity("-500m").isLessThan(quantity("0")) && !quantity("1.5").isInteger()', True),
        (f'{A}.cuda.isGreaterThan(semver("12.9.0")) && {A}.cuda.minor() == 10', True),
        (f"{A}.absent == 1", 'no such key: "absent"'),
        ('device.attributes["other.io"].model == "x"', 'no such key: "model"'),
        (f"{A}.index", "its result is not true or false"),
        ("device.driver ==", "it is not valid CEL"),
        ('quantity("much") == quantity("1")', "'much' is not a quantity such as 2, 500m or 1.5Gi"),
    ],
)
def test_a_verdict(expression, verdict):
    selector = DeviceSelector(expression, Effort())
    assert (selector.verdict(gpu()), selector.doubt) == (verdict, "")


def test_versions_are_in_the_order_of_their_specification():
    names = ["alpha", "alpha.1", "alpha.beta", "alpha-2", "beta.2", "beta.11", "rc.1"]
    versions = ["0.9.9", *(f"1.0.0-{name}" for name in names), "1.0.0+build", "1.2.0", "1.10.0"]
    assert all(semver(lower) < semver(higher) for lower, higher in pairwise(versions))


def test_devices_that_differ_only_in_what_it_does_not_name_cost_one_evaluation():
    effort = Effort()
    selector = DeviceSelector(f'{A}.model == "h100"', effort)
    effort.take_steps()
    verdicts = [selector.verdict(gpu(str(index), ("h100", "t4")[index % 2])) for index in range(3000)]
    assert (verdicts, effort.items) == ([True, False] * 1500, 2 * selectors.EFFORT_OF_ONE)


@pytest.mark.parametrize("key", ['"uu" + "id"', '"\\x75uid"', '["uuid"][0]'])
def test_a_name_that_is_worked_out_is_read_too(key):
    selector = DeviceSelector(f'{A}[{key}] == "1"', Effort())
    assert [selector.verdict(gpu(uuid)) for uuid in "01"] == [False, True]


def test_an_expression_that_needs_too_many_evaluations_is_given_up():
    selector = DeviceSelector(f'{A}.uuid == "x"', Effort())
    verdicts = [selector.verdict(gpu(str(index))) for index in range(selectors.BUDGET + 1)]
    assert (verdicts[-2:], selector.doubt) == ([False, True], selectors.TOO_COSTLY)


@pytest.mark.parametrize(
    "expression",
    [
        " || ".join(["false"] * 300),
        "[1].all(a, [1].exists(b, false))",
        '"a".replace("a", "aaaa") == ""',
        'cel.bind(a, "a", ' * 5 + "false" + ")" * 5,
    ],
)
def test_an_expression_that_could_take_long_is_never_run(expression):
    effort = Effort()
    selector = DeviceSelector(expression, effort)
    assert (selector.verdict(gpu()), selector.doubt, effort.items) == (True, selectors.TOO_COSTLY, 0)
