"""The partition's `topology`: node labels, widest first."""

import re

from app.config.problems import shown
from app.config.section import Section
from app.model.topology import MAX_LEVELS

_DNS_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
LABEL_KEY = re.compile(
    rf"((?=[^/]{{1,253}}/){_DNS_LABEL}(\.{_DNS_LABEL})*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{{0,61}}[A-Za-z0-9])?"
)
_HOSTNAME = "kubernetes.io/hostname"


def read_topology(partition: Section) -> tuple[str, ...]:
    written, report = partition.texts("topology"), partition.report
    if len(written) > MAX_LEVELS:
        partition.error("topology", f"topology has {len(written)} levels, and the limit is {MAX_LEVELS}")
        return ()
    levels: list[str] = []
    for item in written:
        label = item.text.strip()
        if not LABEL_KEY.fullmatch(label):
            report.error(
                item.line, f"the level {shown(label)} is not a label's key, such as example.com/rack"
            )
        elif label in levels:
            report.error(item.line, f"topology lists {shown(label)} twice")
        elif _HOSTNAME in levels:
            report.error(
                item.line, f"{shown(label)} must come before {_HOSTNAME}: list the widest level first"
            )
        levels.append(label)
    return tuple(levels)
