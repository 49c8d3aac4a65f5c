"""What is wrong, from what the service already knows: as notices, and as YuniKorn's health check."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from typing_extensions import TypedDict

from app.core.views import SILENCE_LIMIT, Summary
from app.web.api.status import Status

SHOWN_DETAILS = 5
_LONGEST_DETAIL = 300


class Check(TypedDict):
    Name: str
    Succeeded: bool
    Description: str
    DiagnosisMessage: str


class HealthReport(TypedDict):
    Healthy: bool
    HealthChecks: list[Check]


class Notice(TypedDict):
    severity: Literal["error", "warning"]  # an error fails the health check of the same name
    name: str
    message: str
    details: list[str]  # the first few
    more: int


class _Finding(NamedTuple):
    name: str
    when_sound: str
    problem: str  # empty if there is none
    details: Sequence[str] = ()


def health_report(status: Status, summary: Summary) -> HealthReport:
    checks = [
        Check(
            Name=each.name,
            Succeeded=not each.problem,
            Description=each.when_sound,
            DiagnosisMessage=_in_one_line(_notice("error", each.name, each.problem, each.details)),
        )
        for each in _findings(status, summary)
    ]
    return {"Healthy": all(check["Succeeded"] for check in checks), "HealthChecks": checks}


def notices(status: Status, summary: Summary) -> list[Notice]:
    """The failing checks, and then what works but is probably not what was meant."""
    failing = (each for each in _findings(status, summary) if each.problem)
    return [
        *(_notice("error", each.name, each.problem, each.details) for each in failing),
        *_warnings(status),
    ]


def dead_tasks(status: Status) -> str:
    return "; ".join(f"{name} died: {cause}" for name, cause in status.dead_tasks.items())


def _findings(status: Status, summary: Summary) -> Iterator[_Finding]:
    repaired = f"{status.drift_count} differences repaired since the start" if status.drift_count else ""
    drift = status.last_audit.drift if status.last_audit and repaired else ()
    yield _Finding("Books", "The books have always agreed with the watched objects", repaired, drift)
    errors = f"{status.core_errors} errors since the start; see the log" if status.core_errors else ""
    yield _Finding("Scheduling errors", "No event or scheduling pass has raised an error", errors)
    yield _Finding("Background tasks", "Every background task is running", dead_tasks(status))
    yield _Finding("Watches", "The view of the cluster is complete and current", status.why_unready())
    problems = status.configuration_problems
    refused = (
        "the latest configuration was refused, and the last good queues stay in force" if problems else ""
    )
    yield _Finding("Configuration", "The latest configuration was accepted", refused, problems)
    saving = status.usage.saving
    unreadable = saving.message if saving.problem in ("damaged", "later_version") else ""
    yield _Finding("Usage history", "The stored usage history can be read", unreadable)
    pods = "1 pod" if summary.neglected == 1 else f"{summary.neglected} pods"
    silent = (
        f"nothing is being bound: kube-scheduler has not come for {pods}, "
        f"or for any other, in over {SILENCE_LIMIT:g} s"
    )
    is_silent = summary.neglected and not status.stale  # else its attempts may only be out of sight
    yield _Finding(
        "Scheduler", "kube-scheduler takes up the pods that it is given", silent if is_silent else ""
    )


def _warnings(status: Status) -> Iterator[Notice]:
    if doubts := status.configuration.warnings:
        message = "the configuration in force has warnings"
        yield _notice("warning", "Configuration", message, [str(each) for each in doubts])
    if status.restart_pending:
        message = "the configuration has changed, and hot refresh is off: restart Usher to apply it"
        yield _notice("warning", "Configuration", message)
    denied = [
        f"{each.feature}: it may not read {each.off.name}"
        for each in status.optional_watches
        if each.off and each.off.cause == "forbidden"
    ]
    if status.usage.saving.problem == "forbidden":
        denied.append("saving usage history: it may not get, create and patch its ConfigMap")
    elif status.usage.saving.problem == "failing":
        yield _notice("warning", "Usage history", status.usage.saving.message)
    if denied:
        yield _notice("warning", "Rights", "features are off, as Usher lacks their rights", denied)


def _notice(
    severity: Literal["error", "warning"], name: str, message: str, details: Sequence[str] = ()
) -> Notice:
    shown = [
        each if len(each) <= _LONGEST_DETAIL else f"{each[:_LONGEST_DETAIL]}..."
        for each in details[:SHOWN_DETAILS]
    ]
    return Notice(
        severity=severity, name=name, message=message, details=shown, more=len(details) - len(shown)
    )


def _in_one_line(notice: Notice) -> str:
    rest = [f"and {notice['more']} more"] if notice["more"] else []
    return "; ".join([notice["message"], *notice["details"], *rest])
