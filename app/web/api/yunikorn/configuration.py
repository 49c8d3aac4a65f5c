"""The configuration in force as YuniKorn shows it, and the check of a proposed one."""

from typing import Any, NotRequired

import yaml
from typing_extensions import TypedDict

from app.config.loading import ConfigError, Configuration, load_document

_GO_NAMES = {
    "placementrules": "PlacementRules",
    "nodesortpolicy": "NodeSortPolicy",
    "resourceweights": "ResourceWeights",
    "maxapplications": "MaxApplications",
    "maxresources": "MaxResources",
    "adminacl": "AdminACL",
    "submitacl": "SubmitACL",
    "childtemplate": "ChildTemplate",
    "quotapreemptionenabled": "QuotaPreemptionEnabled",
    "userresolver": "UserResolver",
}
_TEXT_MAPS = {"properties", "max", "guaranteed", "maxresources"}
_FLAGS = {"parent", "create", "enabled", "quotapreemptionenabled"}


class Validation(TypedDict):
    allowed: bool
    reason: str
    checksum: NotRequired[str]
    checksumMatch: NotRequired[bool]


def as_yaml(configuration: Configuration) -> str:
    document = _as_written(configuration) | {"checksum": configuration.checksum}
    extra = {"extra": dict(configuration.extra)} if configuration.extra else {}
    return yaml.safe_dump(document | extra, sort_keys=False)


def as_json(configuration: Configuration) -> dict[str, Any]:
    return {
        **_with_go_names(_as_written(configuration)),
        "Checksum": configuration.checksum,
        "Extra": dict(configuration.extra),
        "DeadlockDetectionEnabled": False,
        "DeadlockTimeoutSeconds": 0,
    }


def validate(content: bytes, in_force: Configuration) -> Validation:
    try:
        checksum = load_document(content).checksum
    except ConfigError as error:
        return Validation(allowed=False, reason=str(error))
    return Validation(allowed=True, reason="", checksum=checksum, checksumMatch=checksum == in_force.checksum)


class _TextLoader(yaml.CSafeLoader):
    """Scalars stay as written, as they do for the real reader: a queue named `010` is not the number 8."""


for _tag in ("int", "float", "bool", "timestamp", "binary", "value"):
    _TextLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


def _as_written(configuration: Configuration) -> dict[str, Any]:
    documents = yaml.load_all(configuration.text, _TextLoader)
    return {"partitions": _typed("", next(filter(None, documents))["partitions"])}


def _typed(key: str, value: Any) -> Any:
    if isinstance(value, list):
        return [_typed("", item) for item in value]
    if isinstance(value, dict) and key == "resourceweights":
        return {name: float(weight) for name, weight in value.items() if weight}
    if isinstance(value, dict):
        written = {name: item for name, item in value.items() if name and item is not None}
        return written if key in _TEXT_MAPS else {name: _typed(name, item) for name, item in written.items()}
    if key in _FLAGS:
        return value.lower() in ("true", "yes", "on", "y", "t", "1")
    return int(value) if key == "maxapplications" and value.isdecimal() else value


def _with_go_names(value: Any) -> Any:
    if isinstance(value, list):
        return [_with_go_names(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        _GO_NAMES.get(key, key.capitalize()): (
            item if key in _TEXT_MAPS or key == "resourceweights" else _with_go_names(item)
        )
        for key, item in value.items()
    }
