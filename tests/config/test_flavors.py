import pytest

from app.config.loading import ConfigError, load_document
from app.model.flavors import Flavor

H100 = "{name: example.com/h100, resource: nvidia.com/gpu, nodeselector: {model: h100}}"


def load(*flavors):
    items = "".join(f"      - {flavor}\n" for flavor in flavors)
    return load_document(f"partitions:\n  - queues: [{{name: root}}]\n    flavors:\n{items}")


def flavor(name="example.com/x", resource="nvidia.com/gpu", selector="{model: x}"):
    return f"{{name: {name}, resource: {resource}, nodeselector: {selector}}}"


def test_flavors_keep_their_order_and_read_labels_as_text():
    loaded = load(H100, flavor(resource="vcore", selector="{spot: true, generation: 07}"))
    assert loaded.partition.flavors == (
        Flavor("example.com/h100", "nvidia.com/gpu", (("model", "h100"),)),
        Flavor("example.com/x", "cpu", (("generation", "07"), ("spot", "true"))),
    )
    assert not loaded.warnings


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (flavor(selector="{model: h100}"), "overlap: every node of one is a node of the other"),
        (flavor(selector="{model: h100, zone: a}"), "overlap: every node"),
        (flavor("example.com/h100"), "two flavors are named 'example.com/h100'"),
        (flavor("t4"), "named like a resource, as in example.com/h100, not 't4'"),
        (flavor("nvidia.com/gpu"), "both a flavor's name and a resource"),
        (flavor(resource="example.com/x"), "both a flavor's name and a resource"),
        (flavor(resource="''"), "needs a resource"),
        (flavor(selector="{}"), "needs from 1 to 16 labels"),
        (flavor(selector="model=t4"), "must be a mapping"),
        (flavor(selector="{model: [t4, a10]}"), "must be a single value"),
        (flavor(selector="{matchLabels: {model: t4}}"), "a plain mapping of labels"),
        (
            flavor(selector="{model: Tesla T4}"),
            "'Tesla T4' in the nodeselector of flavor 'example.com/x' is not",
        ),
        (flavor(selector="{model=t4: x}"), "is not a valid label key"),
        ("{name: example.com/x, resource: cpu}", "a flavor needs 'nodeselector'"),
        ("{name: example.com/x, resource: cpu, nodeSelector: {a: b}}", "unknown key 'nodeSelector'"),
    ],
)
def test_errors_name_the_cause_and_the_line(second, message):
    with pytest.raises(ConfigError) as raised:
        load(H100, second)
    assert 5 in [problem.line for problem in raised.value.problems if message in problem.message]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (flavor(selector="{pool: big}"), "may overlap"),
        (flavor(selector="{model: }"), "whose label 'model' is empty"),
        (flavor(resource="gpu"), "no pod can request a resource named 'gpu'"),
    ],
)
def test_warnings(second, message):
    [warning] = load(H100, second).warnings
    assert message in warning.message


def test_too_many_flavors_are_refused():
    with pytest.raises(ConfigError, match="more than 64 flavors"):
        load(*(flavor(f"example.com/f{n}", selector=f"{{model: m{n}}}") for n in range(65)))
