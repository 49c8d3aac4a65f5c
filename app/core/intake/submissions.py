"""What a pod asks for without saying so: its owner's or PodGroup's queue, and an id from other labels."""

from app.core.books.state import State
from app.core.records import app_ids
from app.model import owners
from app.model.owners import ObjectName
from app.model.pod import PodFacts


def completed(state: State, facts: PodFacts) -> PodFacts:
    written = facts.submission
    queue, app_id = (
        written.queue or _inherited_queue(state, facts),
        _labelled_id(state, facts) or written.app_id,
    )
    if (queue, app_id) == (written.queue, written.app_id):
        return facts
    return facts._replace(submission=written._replace(queue=queue, app_id=app_id))


def _inherited_queue(state: State, facts: PodFacts) -> str:
    cluster, ref = state.cluster, facts.gang.ref
    in_volcano = ref is not None and ref.kind == owners.VOLCANO
    if facts.owner_kind != owners.JOB and not in_volcano:
        return ""
    job = cluster.owners.get(facts.owner)
    group = cluster.pod_groups.get(ObjectName(facts.namespace, ref.kind, ref.name)) if ref else None
    for source in (job, job and cluster.owners.get(job.parent), group):
        if source and source.queue and source.namespace == facts.namespace:
            return source.queue
    known = state.books.pods.get(facts.uid)  # a pod that outlasts its owner stays where it is
    return known.facts.submission.queue if known and not (job or group) else ""


def _labelled_id(state: State, facts: PodFacts) -> str:
    """Empty if the pod has an id that its user chose."""
    for keys in state.partition.app_id_labels:
        if all(facts.labels.get(key) for key in keys):
            generated = (app_ids.as_label(facts.namespace, unique=unique) for unique in (False, True))
            is_free = facts.submission.app_id in ("", *generated)
            return "-".join(facts.labels[key] for key in keys) if is_free else ""
    return ""
