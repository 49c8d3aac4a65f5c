"""Which application a pod joins.

An id that users chose is shared by whoever names it in the namespace. Nobody agreed to share a generated one,
so it takes only pods that would be given its queue as its user, and other pods get an id of their own.
"""

from itertools import chain

from app.core.books.state import State
from app.core.gangs import joining
from app.core.intake import applications
from app.core.records import app_ids
from app.core.records.application import Application, Tenant
from app.model.pod import PodFacts
from app.model.refusals import QueueOverridden


def id_for(state: State, facts: PodFacts) -> str:
    """The id of the pod's application, which may not exist yet."""
    if facts.gang.ref and (of_gang := joining.application_of(state, facts)):
        return of_gang.id
    named = app_ids.named_by(facts, unique=state.options.unique_app_ids)
    app = state.books.find_app(facts.namespace, named)
    if not (app.generated if app else facts.receipt is None and app_ids.is_shared(named, facts.namespace)):
        return named
    known = None if facts.receipt else state.cluster.vetted_apps.get((facts.namespace, facts.submission))
    return known.id if known else _generated_id(state, facts, named, app)


def _generated_id(state: State, facts: PodFacts, named: str, app: Application | None) -> str:
    """For a pod that names a generated id, which is that of `app` if it exists."""
    if app and app.is_idle and (facts.receipt or app_ids.is_unique(named, facts)):
        return named
    tenant = _tenant_of(state, facts)
    own = app if app and app.tenant == tenant else next(iter(state.cluster.tenant_apps.get(tenant, ())), None)
    if own:
        if facts.receipt is None:
            applications.set_vetted(state, own, facts.submission)
        return own.id
    is_shared = app_ids.is_shared(named, facts.namespace)
    choices = chain([named if is_shared else app_ids.of_namespace(facts.namespace)], app_ids.further(tenant))
    return next(each for each in choices if _is_free(state, facts.namespace, each))


def is_misplaced(state: State, app: Application, facts: PodFacts) -> bool:
    """Whether a pod of a generated application is no longer placed as the application is."""
    names_another = app.generated and facts.submission.queue != app.submission.queue
    return names_another and _tenant_of(state, facts) != app.tenant


def overridden_queue(state: State, app: Application, facts: PodFacts) -> QueueOverridden | None:
    """Set if sharing an id puts the pod in another queue than it names, and than it would get alone."""
    submission, queue = facts.submission, app.queue
    if not submission.queue or submission == app.vetted or queue is None or app.unplaced:
        return None
    if queue.path in (named := submission.queue.lower(), f"root.{named}") or facts.gang.placeholder:
        return None
    if applications.choose_queue(state, facts.namespace, submission) == queue.path:
        return None
    return QueueOverridden(submission.queue, app.id, queue.path, app.submission.user.name)


def _tenant_of(state: State, facts: PodFacts) -> Tenant:
    receipt, submission = facts.receipt, facts.submission
    if receipt and applications.could_be_charged(state, receipt.queue):
        return Tenant.of(facts.namespace, submission._replace(user=receipt.user), receipt.queue)
    path = applications.choose_queue(state, facts.namespace, submission)
    return Tenant.of(facts.namespace, submission, path if isinstance(path, str) else "")


def _is_free(state: State, namespace: str, app_id: str) -> bool:
    app = state.books.find_app(namespace, app_id)
    return app is None or app.is_idle
