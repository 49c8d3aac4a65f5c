"""The queue document's top level. Every partition is checked, and `default` is the one that is used."""

import math

from app.config.amounts import by_resource
from app.config.flavors import read_flavors
from app.config.partition import NodeSorting, Partition
from app.config.problems import Report, shown
from app.config.queues import read_root
from app.config.rules import read_rules
from app.config.schema import keys_of
from app.config.section import Section
from app.config.topology import read_topology
from app.config.tree import Node

DEFAULT_PARTITION = "default"


def read_document(documents: list[Node], report: Report) -> Partition:
    """Raises ConfigError with all that `report` holds, if it holds any error."""
    if not documents:
        report.stop(1, "the queue document is empty: it needs 'partitions'")
    if len(documents) > 1:
        report.error(documents[1].line, "a second YAML document follows the queue document")
    top = Section(documents[0], "the queue document", report).only(keys_of("document"))
    top.require("partitions")
    partitions: dict[str, Partition] = {}
    for section in top.records("partitions", "partition"):
        name = section.text("name").lower() or DEFAULT_PARTITION
        if name in partitions:
            section.error("name", f"two partitions are named {shown(name)} (case does not matter)")
        if name != DEFAULT_PARTITION:
            section.warn("name", f"the partition {shown(name)} is ignored: pods go to 'default'")
        partitions[name] = _read_partition(section)
    missing = "there is no partition named 'default', which is where pods go"
    if partitions and DEFAULT_PARTITION not in partitions:
        top.error("partitions", missing)
    report.raise_errors()
    return partitions.get(DEFAULT_PARTITION) or report.stop(top.line_of("partitions"), missing)


def _read_partition(section: Section) -> Partition:
    root = read_root(section)
    preemption = section.record("preemption")
    resolver = section.record("usergroupresolver")
    if resolver.choice("type", ("os", "ldap", "test")):
        resolver.warn("type", "usergroupresolver is ignored: groups come from the pod's user.info annotation")
    return Partition(
        root=root,
        rules=read_rules(section, root),
        node_sorting=_read_node_sorting(section.record("nodesortpolicy")),
        topology=read_topology(section),
        flavors=read_flavors(section),
        preemption_enabled=preemption.flag("enabled", default=True),
        quota_preemption_enabled=preemption.flag("quotapreemptionenabled"),
    )


def _read_node_sorting(section: Section) -> NodeSorting:
    binpacking = section.choice("type", ("fair", "binpacking")) == "binpacking"
    weights = {}
    for name, value in by_resource(section.mapping("resourceweights")):
        try:
            weights[name] = float(value.text)
        except ValueError:
            weights[name] = math.nan
        if not 0 <= weights[name] < math.inf:
            message = f"the weight of {shown(name)} must be a number from 0 up, not {shown(value.text)}"
            section.report.error(value.line, message)
    return NodeSorting(binpacking, weights) if weights else NodeSorting(binpacking, weighs_devices=binpacking)
