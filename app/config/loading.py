"""From a file's bytes or the two ConfigMaps to a checked `Configuration`. Nothing here does I/O."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from app.config.config_maps import (
    CONFIGS_MAP,
    DEFAULTS_MAP,
    MAX_BYTES,
    is_helm_values,
    is_manifest,
    values_of_helm,
    values_of_manifests,
    values_of_object,
)
from app.config.document import read_document
from app.config.partition import Partition
from app.config.problems import ConfigError, Problem, Report, shown
from app.config.settings import Settings, Written, read_settings
from app.config.tree import parse_documents

__all__ = [
    "CONFIGS_MAP",
    "DEFAULTS_MAP",
    "MAX_BYTES",
    "ConfigError",
    "Configuration",
    "Problem",
    "default_configuration",
    "load_config_maps",
    "load_document",
]

_BUILT_IN = """\
partitions:
  - name: default
    placementrules:
      - name: tag
        value: namespace
        create: true
    queues:
      - name: root
        submitacl: '*'
"""
_CHECKSUM_ENTRY = re.compile(r"^checksum:.*\n?", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Configuration:
    partition: Partition
    settings: Settings
    text: str  # the queue document
    checksum: str  # of `text` alone, so a changed setting leaves it as it was
    extra: Mapping[str, str] = field(default_factory=dict)  # the other ConfigMap keys
    warnings: tuple[Problem, ...] = ()


def default_configuration() -> Configuration:
    """A queue for each namespace, open to everyone."""
    return load_config_maps(None, None)


def load_document(content: bytes | str) -> Configuration:
    """A queue document, Helm values or manifests that hold the ConfigMaps, in YAML or JSON.

    Raises ConfigError. An empty file is one, not the default configuration: a half-written file looks so.
    """
    report = Report()
    text = _as_text(content, report)
    documents = parse_documents(text, report)
    if any(map(is_helm_values, documents)):
        return _load_values(values_of_helm(documents, report), report, expects_queues=True)
    if any(map(is_manifest, documents)):
        return _load_values(values_of_manifests(documents, report), report, expects_queues=True)
    return Configuration(
        read_document(documents, report), Settings(), text, _checksum(text), {}, report.warnings
    )


def load_config_maps(defaults: Mapping[str, Any] | None, configs: Mapping[str, Any] | None) -> Configuration:
    """The ConfigMap objects as the API server gives them, or None for a missing one. Raises ConfigError."""
    report = Report()
    return _load_values(values_of_object(defaults, report) | values_of_object(configs, report), report)


def _load_values(
    values: Mapping[str, Written], report: Report, *, expects_queues: bool = False
) -> Configuration:
    settings = read_settings(values, report)
    key = f"{settings.policy_group}.yaml"
    written = values.get(key)
    if written is None or not written.text.strip():
        written = Written(_BUILT_IN)
        if expects_queues:
            report.warn(None, f"the ConfigMap's data holds no {shown(key)}, so each namespace gets a queue")
    if written.line is not None:
        report = (
            report.shifted(written.line) if written.is_verbatim else report.inside(written.line, shown(key))
        )
    text = _as_text(written.text, report)
    partition = read_document(parse_documents(text, report), report)
    partition = replace(
        partition,
        max_ungated=settings.max_ungated,
        ungate_for_autoscalers=settings.ungate_for_autoscalers,
        app_id_labels=settings.app_id_labels,
    )
    extra = {name: value.text for name, value in values.items() if name != key}
    return Configuration(partition, settings, text, _checksum(text), extra, report.warnings)


def _as_text(content: bytes | str, report: Report) -> str:
    if len(content) > MAX_BYTES:
        report.stop(None, f"the configuration is larger than {MAX_BYTES // 2**20} MiB")
    try:
        text = content if isinstance(content, str) else content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        report.stop(error.object.count(b"\n", 0, error.start) + 1, "this is not UTF-8 text: save it as UTF-8")
    return text.removeprefix("\ufeff").replace("\r\n", "\n")


def _checksum(text: str) -> str:
    return hashlib.sha256(_CHECKSUM_ENTRY.sub("", text).encode()).hexdigest().upper()
