"""What the admission webhook does to pods and workloads: it records their user, routes them and gates them.

Every decision gives the same result when made again on its own output, because the API server may call a
webhook more than once for one request.

Controllers are trusted to pass on the user that a template names. So every kind of workload that they act
on must have its template checked here, on update too.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from app.config.settings import Patterns, Settings
from app.core.records import app_ids
from app.model import names
from app.model.cluster import NamespaceFacts, PriorityClassFacts
from app.model.pod import PodFacts, User
from app.model.user_info import format_user, parse_user
from app.model.webhooks import Changes, Denial, PodDraft, Request

# The controllers' name when they have no service accounts. It can get a token for any of those anyway.
_CONTROLLER_MANAGER = "system:kube-controller-manager"
_KUBELETS = "system:nodes"
_OLDER_LABELS = {names.APP_ID: "applicationId", names.QUEUE: "queue"}


@dataclass(frozen=True, slots=True)
class Admission:
    """The rules for one namespace, as they stand now."""

    settings: Settings
    namespace: NamespaceFacts
    priority_classes: Mapping[str, PriorityClassFacts]
    scheduler_names: tuple[str, ...]
    own_namespace: str
    own_user: str
    would_wait: Callable[[PodFacts], bool]
    own_pods_only: bool = False

    def review(self, request: Request) -> Changes | Denial:
        if self.namespace.name == self.own_namespace or self._is_own_placeholder(request):
            return Changes()
        if self.own_pods_only:
            if request.new.facts.scheduler_name not in self.scheduler_names:
                return Changes()
            if request.old and request.old.facts.scheduler_name not in self.scheduler_names:
                request = request._replace(old=None)  # nothing of it has been checked yet
        # Elsewhere nothing is changed, but a pod that comes to Usher by itself still must not lie.
        processed = self._is_processed()
        if (processed or self._is_managed(request.new.facts)) and (denial := self._check_user(request)):
            return denial
        if not processed:
            return Changes()
        if request.kind != "Pod":
            return Changes(annotations=self._template_user(request))
        is_mirror = request.new.facts.static and _KUBELETS in request.requester.groups
        return Changes() if request.old or is_mirror else self._route(request)

    def _is_own_placeholder(self, request: Request) -> bool:
        return request.new.facts.gang.placeholder and request.requester.name == self.own_user

    def _is_processed(self) -> bool:
        rules = self.settings.admission
        return self._selects(
            self.namespace.enable_yunikorn, rules.process_namespaces, rules.bypass_namespaces
        )

    def _is_labelled(self) -> bool:
        rules = self.settings.admission
        return self._selects(
            self.namespace.generate_app_id, rules.label_namespaces, rules.no_label_namespaces
        )

    def _selects(self, override: bool | None, included: Patterns, excluded: Patterns) -> bool:
        if override is not None:
            return override
        name = self.namespace.name
        return (not included or _matches(included, name)) and not _matches(excluded, name)

    def _is_managed(self, pod: PodFacts) -> bool:
        asks = pod.scheduler_name == names.YUNIKORN_SCHEDULER or pod.submission.app_id or pod.submission.queue
        return bool(asks) and pod.scheduler_name in self.scheduler_names

    def _check_user(self, request: Request) -> Denial | None:
        requester, kind, new, old = request
        if old and kind == "Pod" and new.user_info != old.user_info:
            return Denial(f"the annotation {names.USER_INFO} of a pod cannot be changed")
        if self.settings.admission.bypass_auth or not new.user_info or self._is_controllers_copy(request):
            return None
        if old and old.user_info == new.user_info and (self._is_processed() or self._is_managed(old.facts)):
            return None  # it was checked when it came
        named = parse_user(new.user_info)
        replaces_another = old is not None and old.user_info not in ("", new.user_info)
        is_own = named is not None and _same_user(named, requester) and not replaces_another
        if not (is_own or self._may_speak_for_others(requester)):
            return Denial(
                f"user {requester.name!r} may not set the annotation {names.USER_INFO}: "
                "leave it out, and Usher records who submitted the workload"
            )
        if named is None:
            return Denial(
                f'the annotation {names.USER_INFO} must look like {{"user": "ana", "groups": ["dev"]}}'
            )
        return None

    def _may_speak_for_others(self, requester: User) -> bool:
        rules = self.settings.admission
        return (
            (rules.trust_controllers and self._is_controller(requester))
            or _matches(rules.external_users, requester.name)
            or any(_matches(rules.external_groups, group) for group in requester.groups)
        )

    def _is_controller(self, requester: User) -> bool:
        name = requester.name
        return name == _CONTROLLER_MANAGER or _matches(self.settings.admission.system_users, name)

    def _is_controllers_copy(self, request: Request) -> bool:
        """A Deployment whose ReplicaSet's template differed from its own would make new ones for ever."""
        return request.kind == "ReplicaSet" and self._is_controller(request.requester)

    def _template_user(self, request: Request) -> dict[str, str]:
        if request.old is None:
            return {} if self._is_controllers_copy(request) else self._record_user(request)
        # A replaced manifest keeps its creator. One that has none gets none, or it would roll out again.
        dropped = request.old.user_info and not request.new.user_info
        keep = dropped and not self.settings.admission.bypass_auth and not self._is_controllers_copy(request)
        return {names.USER_INFO: request.old.user_info} if keep else {}

    def _record_user(self, request: Request) -> dict[str, str]:
        if request.new.user_info or self.settings.admission.bypass_auth:
            return {}
        return {names.USER_INFO: format_user(request.requester)}

    def _route(self, request: Request) -> Changes:
        pod = request.new.facts
        labels, annotations = {}, self._record_user(request)
        if self._is_labelled():
            labels = self._labels(request.new)
            annotations |= self._preemption_annotation(pod)
        served = self.scheduler_names
        scheduler = names.YUNIKORN_SCHEDULER if names.YUNIKORN_SCHEDULER in served else served[0]

        submission = pod.submission._replace(
            app_id=pod.submission.app_id or labels.get(names.APP_ID, ""),
            user=parse_user(annotations.get(names.USER_INFO, "")) or pod.submission.user,
        )
        routed = pod._replace(
            labels={**pod.labels, **labels}, scheduler_name=scheduler, submission=submission
        )
        # The API server refuses a gate on a pod that has a node. A DaemonSet's pod must reserve its node now.
        may_gate = not (pod.node_name or pod.daemon_set or pod.gated)
        return Changes(
            labels=labels,
            annotations=annotations,
            scheduler_name=scheduler if scheduler != pod.scheduler_name else "",
            gate=may_gate and self.would_wait(routed),
        )

    def _labels(self, draft: PodDraft) -> dict[str, str]:
        present = draft.facts.labels
        generated = app_ids.as_label(self.namespace.name, unique=self.settings.unique_app_ids)
        labels = {} if draft.facts.submission.app_id else {names.APP_ID: generated}
        for key, older in _OLDER_LABELS.items():
            value = labels.get(key) or present.get(key)
            # A controller that no longer selects its pod would make another, and another.
            if value and value != present.get(older) and not (draft.controlled and older in present):
                labels[older] = value
        return labels

    def _preemption_annotation(self, pod: PodFacts) -> dict[str, str]:
        known = self.priority_classes.get(pod.priority_class)
        if pod.allows_preemption is not None or (pod.priority_class and known is None):
            return {}  # a class that the watch has yet to show still counts once it does
        return {names.ALLOW_PREEMPTION: "false" if known and not known.allows_preemption else "true"}


def _matches(patterns: Patterns, text: str) -> bool:
    return any(pattern.search(text) for pattern in patterns)


def _same_user(named: User, requester: User) -> bool:
    return named.name == requester.name and set(named.groups) == set(requester.groups or [requester.name])
