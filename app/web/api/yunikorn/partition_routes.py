"""The routes below /ws/v1/partition/{partition}."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import starmap
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Response

from app.config.partition import QUEUE_NAME
from app.core.views import ApplicationView, AppState, QueueView
from app.web.api.status import Status
from app.web.api.yunikorn import usage
from app.web.api.yunikorn.applications import ApplicationInfo, show_application
from app.web.api.yunikorn.nodes import NodeInfo, show_node
from app.web.api.yunikorn.queues import QueueInfo, RuleInfo, show_queue, show_rules
from app.web.http.pacing import matching
from app.web.http.replies import errors, found, json_reply
from app.web.observers.units import PARTITION

_STATUSES = {
    "new": {AppState.NEW},
    "accepted": {AppState.ACCEPTED, AppState.RESERVING},
    "reserving": {AppState.RESERVING},
    "running": {AppState.RUNNING},
    "completing": {AppState.COMPLETING},
    "failing": {AppState.FAILING},
    "resuming": {AppState.RESUMING},
}
_ACTIVE = set[AppState]().union(*_STATUSES.values())
_QUEUE_PATH = re.compile(rf"{QUEUE_NAME.pattern}(\.{QUEUE_NAME.pattern})*")
_OWNER_NAME = re.compile(r"[^\x00-\x1f]+")

StatusFilter = Annotated[str, Query(alias="status", description=f"One of {', '.join(_STATUSES)}")]
Namespace = Annotated[str, Query(description="Which of several with this id; by default the oldest")]


async def _known_partition(partition: str) -> None:
    if partition.lower() != PARTITION:
        raise HTTPException(404, "Partition not found")


def create_router(status: Status) -> APIRouter:
    router = APIRouter(dependencies=[Depends(_known_partition)], responses=errors(400, 404))
    view, reply = status.engine.view, partial(json_reply, status.pacer)

    def find_queue(path: str) -> QueueView:
        if not _QUEUE_PATH.fullmatch(path):
            raise HTTPException(400, "invalid queue name: give a full path, such as root.default")
        return found(view.queues.get(path.lower()), "Queue")

    async def list_applications(apps: Sequence[ApplicationView], states: set[AppState]) -> Response:
        wanted = await status.pacer.run(matching(apps, lambda app: app.state in states))
        return await reply(map(partial(show_application, status), wanted))

    async def one_application(
        app_id: str, namespace: str, fits: Callable[[ApplicationView], bool]
    ) -> Response:
        apps = [app for app in view.applications_with_id(app_id) if namespace in ("", app.namespace)]
        oldest = min(filter(fits, apps), key=lambda app: app.submitted, default=None)
        return await reply(show_application(status, found(oldest, "Application")))

    @router.get("/placementrules", response_model=list[RuleInfo])
    async def placement_rules() -> Response:
        return await reply(show_rules(view))

    @router.get("/queues", response_model=QueueInfo)
    async def queues() -> Response:
        return await reply(show_queue(view, view.root, subtree=True))

    # A queue's name may hold a slash, so the routes with a longer tail come first.
    @router.get("/queue/{queue:path}/application/{application:path}", response_model=ApplicationInfo)
    async def queue_application(queue: str, application: str, namespace: Namespace = "") -> Response:
        leaf = find_queue(queue)
        return await one_application(application, namespace, lambda app: app.queue is leaf)

    @router.get("/queue/{queue:path}/applications", response_model=list[ApplicationInfo])
    async def queue_applications(queue: str) -> Response:
        return await list_applications(list(find_queue(queue).apps), _ACTIVE)

    @router.get("/queue/{queue:path}/applications/{state}", response_model=list[ApplicationInfo])
    async def queue_applications_by_state(queue: str, state: str, wanted: StatusFilter = "") -> Response:
        if state.lower() != "active":
            raise HTTPException(400, "the state must be active")
        return await list_applications(list(find_queue(queue).apps), _active_states(wanted))

    @router.get("/queue/{queue:path}", response_model=QueueInfo)
    async def queue(queue: str, subtree: str | None = None) -> Response:
        return await reply(show_queue(view, find_queue(queue), subtree=subtree is not None))

    @router.get("/applications/{state}", response_model=list[ApplicationInfo])
    async def applications(state: str, wanted: StatusFilter = "") -> Response:
        match state.lower():
            case "active":
                return await list_applications(view.applications(), _active_states(wanted))
            case "rejected":
                return await list_applications(
                    [*view.applications(), *view.finished_applications()], {AppState.REJECTED}
                )
            case "completed":
                return await list_applications(
                    view.finished_applications(), {AppState.COMPLETED, AppState.FAILED}
                )
        raise HTTPException(400, "the state must be one of active, rejected, completed")

    @router.get("/application/{application:path}", response_model=ApplicationInfo)
    async def application(application: str, namespace: Namespace = "") -> Response:
        return await one_application(application, namespace, lambda app: True)

    @router.get("/nodes", response_model=list[NodeInfo])
    async def nodes() -> Response:
        return await reply(map(partial(show_node, view), list(view.nodes.values())))

    @router.get("/node/{node}", response_model=NodeInfo)
    async def node(node: str) -> Response:
        return await reply(show_node(view, found(view.nodes.get(node), "Node")))

    return router


def create_usage_router(status: Status) -> APIRouter:
    """As in YuniKorn, these take any partition name."""
    router = APIRouter(responses=errors(400, 404))
    view, run, reply = status.engine.view, status.pacer.run, partial(json_reply, status.pacer)

    @router.get("/users", response_model=list[usage.UserInfo])
    async def users(partition: str) -> Response:
        return await reply(starmap(usage.show_user, (await run(view.usage_by("user"))).items()))

    @router.get("/user/{user:path}", response_model=usage.UserInfo)
    async def user(partition: str, user: str) -> Response:
        _check_name(user, "user")
        usages = await run(view.usage_by("user"))
        return await reply(usage.show_user(user, found(usages.get(user), "User")))

    @router.get("/groups", response_model=list[usage.GroupInfo])
    async def groups(partition: str) -> Response:
        return await reply(starmap(usage.show_group, (await run(view.usage_by("group"))).items()))

    @router.get("/group/{group:path}", response_model=usage.GroupInfo)
    async def group(partition: str, group: str) -> Response:
        _check_name(group, "group")
        usages = await run(view.usage_by("group"))
        return await reply(usage.show_group(group, found(usages.get(group), "Group")))

    return router


def _active_states(wanted: str) -> set[AppState]:
    if wanted and wanted.lower() not in _STATUSES:
        raise HTTPException(400, f"the status must be one of {', '.join(_STATUSES)}")
    return _STATUSES.get(wanted.lower(), _ACTIVE)


def _check_name(name: str, kind: str) -> None:
    if not _OWNER_NAME.fullmatch(name):
        raise HTTPException(400, f"invalid {kind} name")
