"""YuniKorn's health check, answered from what the service already knows, so there is always a result."""

from typing_extensions import TypedDict

from app.web.api.status import Status


class Check(TypedDict):
    Name: str
    Succeeded: bool
    Description: str
    DiagnosisMessage: str


class HealthReport(TypedDict):
    Healthy: bool
    HealthChecks: list[Check]


def health_report(status: Status) -> HealthReport:
    checks = [
        _check("Books", "The books have always agreed with the watched objects", _drift(status)),
        _check(
            "Scheduling errors",
            "No event or scheduling pass has raised an error",
            f"{status.core_errors} errors since the start; see the log" if status.core_errors else "",
        ),
        _check("Background tasks", "Every background task is running", dead_tasks(status)),
        _check("Watches", "The view of the cluster is complete and current", status.why_unready()),
        _check("Configuration", "The latest configuration was accepted", status.configuration_error),
    ]
    return {"Healthy": all(check["Succeeded"] for check in checks), "HealthChecks": checks}


def dead_tasks(status: Status) -> str:
    return "; ".join(f"{name} died: {cause}" for name, cause in status.dead_tasks.items())


def _drift(status: Status) -> str:
    if not status.drift_count:
        return ""
    findings = status.last_audit.drift if status.last_audit else ()
    return "; ".join((f"{status.drift_count} differences repaired since the start", *findings))


def _check(name: str, description: str, problem: str) -> Check:
    return {"Name": name, "Succeeded": not problem, "Description": description, "DiagnosisMessage": problem}
