"""YuniKorn's way of writing values: `vcore`, nanoseconds, Go's durations, and nothing for what is empty."""

from collections.abc import Mapping
from typing import Any, TypeVar, cast

from app.model.resources import CPU, Resources
from app.web.http.replies import capped

Shape = TypeVar("Shape", bound=Mapping[str, object])

PARTITION = "default"


def resource_name(name: str) -> str:
    return "vcore" if name == CPU else name


def amounts(resources: Resources) -> dict[str, int]:
    result = capped(resources)
    if CPU in result:
        result["vcore"] = result.pop(CPU)
    return result


def percentages(used: Resources, whole: Resources) -> dict[str, int]:
    return amounts({name: 100 * used.get(name, 0) // size for name, size in whole.items() if size > 0})


def nanoseconds(seconds: float) -> int:
    return round(min(max(seconds, 0), 9e9) * 1e6) * 1000


def duration(seconds: float) -> str:
    if 0 < seconds < 1:
        return f"{seconds * 1000:g}ms"
    minutes, rest = divmod(seconds, 60)
    hours, minutes = divmod(int(minutes), 60)
    return (f"{hours}h" if hours else "") + (f"{minutes}m" if hours or minutes else "") + f"{rest:g}s"


def sparse(shape: type[Shape], document: Shape) -> Shape:
    """Without the optional fields that are zero, false or empty."""
    required = cast(Any, shape).__required_keys__
    return cast(Shape, {key: value for key, value in document.items() if value or key in required})
