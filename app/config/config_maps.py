"""The keys of the two ConfigMaps, from the API server's objects, or from manifests or Helm values."""

import base64
import gzip
import io
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

from app.config.problems import Report, shown
from app.config.section import Section
from app.config.settings import Written
from app.config.tree import Entries, Node

DEFAULTS_MAP = "yunikorn-defaults"
CONFIGS_MAP = "yunikorn-configs"
MAX_BYTES = 4 * 2**20  # of a file, and of all that one ConfigMap's gzip values expand to

_MANIFEST_KEYS = ("apiVersion", "kind", "metadata", "data", "binaryData", "immutable")
_GZIP_SUFFIX = ".gz"
_HELM_KEY = "yunikornDefaults"


def values_of_object(config_map: Mapping[str, Any] | None, report: Report) -> dict[str, Written]:
    fields = []
    for name in ("data", "binaryData"):
        written = (config_map or {}).get(name) or {}
        if not isinstance(written, Mapping) or not all(isinstance(v, str | None) for v in written.values()):
            report.stop(None, f"a ConfigMap's {name} must map keys to text")
        fields.append({key: Written(text or "") for key, text in written.items()})
    return fields[0] | _unpack(fields[1], report)


def is_manifest(document: Node) -> bool:
    keys = document.entries if isinstance(document, Entries) else {}
    return "partitions" not in keys and ("kind" in keys or "apiVersion" in keys)


def is_helm_values(document: Node) -> bool:
    keys = document.entries if isinstance(document, Entries) else {}
    return "partitions" not in keys and _HELM_KEY in keys


def values_of_helm(documents: list[Node], report: Report) -> dict[str, Written]:
    """The chart's other values are its schema's to check. As in Helm, a later document overrides."""
    values: dict[str, Written] = {}
    for document in filter(is_helm_values, documents):
        values |= _written(Section(document, "Helm values", report).mapping(_HELM_KEY))
    return values


def values_of_manifests(documents: list[Node], report: Report) -> dict[str, Written]:
    """Objects of other kinds are skipped, so a whole installation's manifests will do."""
    found = [(each.mapping("metadata").text("name"), each) for each in _config_maps(documents, report)]
    if len(found) == 1 and found[0][0] not in (DEFAULTS_MAP, CONFIGS_MAP):
        name, only = found[0]
        only.warn("metadata", f"in a cluster, Usher reads {CONFIGS_MAP!r} and not {shown(name)}")
        return _values_of_manifest(only)
    maps: dict[str, dict[str, Written]] = {}
    for name, manifest in found:
        if name in maps:
            manifest.error("metadata", f"two ConfigMaps are named {name!r}")
        elif name in (DEFAULTS_MAP, CONFIGS_MAP):
            maps[name] = _values_of_manifest(manifest)
    if not maps:
        report.stop(
            documents[0].line, f"no object of kind ConfigMap is named {CONFIGS_MAP!r} or {DEFAULTS_MAP!r}"
        )
    return maps.get(DEFAULTS_MAP, {}) | maps.get(CONFIGS_MAP, {})


def _config_maps(documents: list[Node], report: Report, listed_kind: str = "") -> Iterator[Section]:
    for document in documents:
        manifest = Section(document, "a manifest", report)
        kind = listed_kind or (manifest.text("kind") if manifest.require("kind") else "")
        if kind == "ConfigMap":
            yield manifest
        elif kind in ("List", "ConfigMapList"):
            yield from _config_maps(manifest.items("items"), report, kind.removesuffix("List"))


def _values_of_manifest(manifest: Section) -> dict[str, Written]:
    manifest.only(_MANIFEST_KEYS)
    return _written(manifest.mapping("data")) | _unpack(
        _written(manifest.mapping("binaryData")), manifest.report
    )


def _written(section: Section) -> dict[str, Written]:
    return {key: Written(value.text, value.line, value.style == "|") for key, value in section.pairs()}


def _unpack(binary: Mapping[str, Written], report: Report) -> dict[str, Written]:
    """Text from `binaryData`. A key that ends in `.gz` is gunzipped and loses that ending."""
    values = {}
    room = MAX_BYTES
    for key, (encoded, line, _) in binary.items():
        is_gzip = key.lower().endswith(_GZIP_SUFFIX)
        try:
            content = base64.b64decode("".join(encoded.split()), validate=True)
            if is_gzip:
                content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(room + 1)
            room -= len(content)
            if room < 0:
                report.stop(line, f"binaryData expands to more than {MAX_BYTES // 2**20} MiB")
            text = content.decode()
        except (ValueError, OSError, EOFError, zlib.error):
            packing = "gzipped UTF-8 text" if is_gzip else "UTF-8 text"
            report.error(line, f"binaryData {shown(key)} is not {packing} in base64")
        else:
            values[key[: -len(_GZIP_SUFFIX)] if is_gzip else key] = Written(text, line)
    return values
