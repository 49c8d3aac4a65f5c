"""Puts the inputs together. Everything here raises InputError."""

from collections.abc import Sequence

from app.config.loading import MAX_BYTES, ConfigError, Configuration, default_configuration, load_document
from app.config.problems import shown
from app.model.cluster import NodeFacts
from app.simulator.inputs.devices import published
from app.simulator.inputs.documents import Document, read_documents
from app.simulator.inputs.files import InputError, blamed_on
from app.simulator.inputs.manifests import add_manifests
from app.simulator.inputs.nodes import SHORT_FORM, from_short_form
from app.simulator.inputs.snapshots import read_snapshot
from app.simulator.inputs.swf import target_in
from app.simulator.inputs.trace import Trace
from app.simulator.scenario import Scenario


def load_scenario(
    *,
    queues: str | None = None,
    nodes: Sequence[str] = (),
    workloads: Sequence[str] = (),
    traces: Sequence[str] = (),
    processor: str | None = None,
    snapshot: str | None = None,
    duration: float | None = None,
) -> Scenario:
    """With a snapshot, `queues` replaces its configuration and the rest is added to it."""
    scenario = read_snapshot(snapshot, duration) if snapshot else Scenario(default_configuration())
    if queues:
        scenario.configuration = read_queues(queues, scenario.warnings)
    documents: list[Document] = []
    made = 0
    for given in nodes:
        if short := SHORT_FORM.fullmatch(given):
            with blamed_on(f"--nodes {shown(given)}"):
                scenario.objects += (new := from_short_form(short[1], short[2], made))
            made += len(new)
        else:
            documents += read_documents(given)
    documents += [document for path in workloads for document in read_documents(path)]
    add_manifests(scenario, documents, duration)
    if not any(isinstance(facts, NodeFacts) for facts in scenario.objects):
        raise InputError("there are no nodes: give --nodes a file of them, or say 10:cpu=8,memory=32Gi")
    scenario.objects = published(scenario.objects)
    target = target_in(scenario, processor)
    for serial, path in enumerate(traces):
        trace = Trace(path, target, serial)
        scenario.arrivals.append(trace)
        scenario.pods += trace.pods
        scenario.warnings += trace.warnings
    if not scenario.pods and not snapshot:
        raise InputError("there are no pods: give --trace, --workload or --snapshot")
    return scenario


def read_queues(path: str, warnings: list[str]) -> Configuration:
    def placed(line: int | None, message: str) -> str:
        return f"{path}: {message}" if line is None else f"{path}:{line}: {message}"

    try:
        with open(path, "rb") as stream:
            configuration = load_document(stream.read(MAX_BYTES + 1))
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}") from None
    except ConfigError as error:
        raise InputError("\n".join(placed(*problem) for problem in error.problems)) from None
    warnings += [placed(*problem) for problem in configuration.warnings]
    return configuration
