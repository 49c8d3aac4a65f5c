"""The totals of the whole cluster, and whether they can be trusted."""

from collections.abc import Iterator

from app.core.views import Summary
from app.model.cluster import NodeState
from app.web.api.health import health_report, notices
from app.web.api.own import shapes
from app.web.api.status import Status
from app.web.http.replies import capped


def overview(status: Status, summary: Summary) -> shapes.Overview:
    view, now = status.engine.view, status.clock()
    checks = health_report(status, summary)["HealthChecks"]
    silences = [watch.silent_for for watch in status.watches if watch.synced and watch.stale]
    return shapes.Overview(
        cluster=status.configuration.settings.cluster_id,
        now=now,
        ready=not status.why_unready(),
        leading=view.leading,
        staleSince=now - max(silences) if silences else None,
        problems=[f"{each['Name']}: {each['DiagnosisMessage']}" for each in checks if not each["Succeeded"]],
        notices=notices(status, summary),
        featuresOff=list(_features_off(status)),
        capacity=capped(view.capacity),
        usable=capped(summary.usable),
        used=capped(summary.used),
        allocated=capped(view.root.used),
        pending=capped(view.root.pending),
        parts=[
            shapes.PartRow(
                name=part,
                running=totals.running,
                starting=totals.starting,
                waiting=totals.waiting,
                used=capped(totals.used),
                pending=capped(totals.pending),
            )
            for part, totals in summary.parts.items()
        ],
        nodes=len(view.nodes),
        nodesByState={state.value: summary.node_states[state] for state in NodeState},
        queues=len(view.queues),
        queuesInTrouble=len(summary.troubles),
        flavors=[shapes.FlavorRow(name=each.name, resource=each.resource) for each in view.partition.flavors],
        applications=summary.app_states.total(),
        running=summary.running,
        waiting=len(summary.waiting),
        holds=len(summary.holds),
        reservations=view.count_reserved_seats(),
        preemptions=status.counters.evictions.total(),
        waitingByReason=dict(summary.reasons.most_common()),
    )


def _features_off(status: Status) -> Iterator[shapes.FeatureOff]:
    for each in status.optional_watches:
        if each.off:
            yield shapes.FeatureOff(feature=each.feature, kind=each.off.name, cause=each.off.cause)
    if status.usage.saving.problem == "forbidden":
        yield shapes.FeatureOff(feature="saving usage history", kind="configmaps", cause="forbidden")
