"""Requests to the API server, over plain aiohttp and orjson because a bind is on the hot path.

Each kind of traffic has its own bounded pool of connections, so that a bind never queues behind
events or wakes. Nothing here retries, except after a 401: callers know what is safe to repeat.
"""

import asyncio
import logging
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from contextlib import asynccontextmanager
from functools import cache
from typing import Any

import aiohttp
import orjson
from aiohttp.connector import Connection
from msgspec import Raw

from app.kube.credentials import Credentials, CredentialsError
from app.model.odd_json import leniently

log = logging.getLogger(__name__)

Json = dict[str, Any]

APPLY = "application/apply-patch+yaml"
MERGE = "application/merge-patch+json"  # custom resources take no strategic merge
STRATEGIC_MERGE = "application/strategic-merge-patch+json"
CONNECT_SECONDS = 3.0
REQUEST_SECONDS = 10.0
CREDENTIALS_SECONDS = 300.0  # a projected token is replaced when at least 2 of its 10 minutes remain
MAX_RETRY_AFTER = 30.0
_IDLE_SECONDS = 60.0  # under the API server's 90, so that a request is not sent down a closing connection


class ApiError(Exception):
    """A request that did not succeed. `status` is 0 when no reply came."""

    def __init__(
        self,
        message: str,
        status: int = 0,
        retry_after: float = 0.0,
        reason: str = "",
        causes: Collection[str] = (),
    ) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after
        self.reason = reason
        self.causes = causes  # the reasons in its Status's `details.causes`

    @property
    def may_have_applied(self) -> bool:
        return not 400 <= self.status < 500

    @property
    def throttled(self) -> bool:
        """A 429 for overload. A disruption budget answers 429 too, and only its cause tells them apart."""
        return self.status == 429 and "DisruptionBudget" not in self.causes

    @property
    def transient(self) -> bool:
        return self.status == 429 or not 400 <= self.status < 500


class NotSent(ApiError):
    """The request never left this process."""

    @property
    def may_have_applied(self) -> bool:
        return False


class NotLeading(NotSent):
    def __init__(self) -> None:
        super().__init__("this replica does not lead")


def backoff(failures: int, error: ApiError, cap: float = 5.0) -> float:
    """Seconds to wait after so many failures in a row: jittered, and no less than the server asked for."""
    ceiling = min(cap, 0.1 * 2.0 ** min(failures, 16))
    return error.retry_after + random.uniform(ceiling / 2, ceiling)


class _GuardedConnector(aiohttp.TCPConnector):
    """Asks for permission after the wait for a connection, which is the last moment before sending."""

    def __init__(self, limit: int, permitted: Callable[[], bool]) -> None:
        super().__init__(limit=limit, keepalive_timeout=_IDLE_SECONDS)
        self._permitted = permitted

    async def connect(self, *args: Any, **kwargs: Any) -> Connection:
        try:
            connection = await super().connect(*args, **kwargs)
        except aiohttp.ClientHttpProxyError as error:  # its text would show the proxy's password
            raise NotSent(f"the proxy answered {error.status} {error.message}") from None
        except (aiohttp.ClientError, OSError) as error:
            raise NotSent(str(error) or "no connection to the API server in time") from error
        if not self._permitted():
            connection.release()
            raise NotLeading
        return connection


class Client:
    def __init__(self, credentials: Credentials, reload: Callable[[], Awaitable[Credentials]]) -> None:
        self.credentials = credentials
        self._reload = reload
        self._reloading: asyncio.Task[str] | None = None
        self._reloaded_at = float("-inf")
        self._sessions: list[aiohttp.ClientSession] = []

    def pool(
        self,
        connections: int,
        permitted: Callable[[], bool] = lambda: True,
        patch_type: str = STRATEGIC_MERGE,
    ) -> "Pool":
        session = aiohttp.ClientSession(
            connector=_GuardedConnector(connections, permitted),
            cookie_jar=aiohttp.DummyCookieJar(),
            # Compression costs both ends more than it saves inside a cluster.
            headers={"User-Agent": "usher", "Accept": "application/json", "Accept-Encoding": "identity"},
        )
        self._sessions.append(session)
        return Pool(self, session, patch_type)

    async def renew_credentials(self) -> None:
        """Load them again, or raise `NotSent` and keep the old. Callers at one time share one load.

        A slow exec plugin outlives its callers' patience, so that there is never a second beside it.
        """
        if self._reloading is None or self._reloading.done():
            self._reloading = asyncio.create_task(self._load())
        done, _ = await asyncio.wait([self._reloading], timeout=REQUEST_SECONDS)
        if problem := done.pop().result() if done else "the credentials did not load in time":
            raise NotSent(problem)

    async def _load(self) -> str:
        """Returns what went wrong, if anything."""
        try:
            self.credentials = await self._reload()
        except CredentialsError as error:
            return str(error)
        self._reloaded_at = time.monotonic()
        return ""

    async def replace_credentials(self, rejected: Credentials) -> None:
        """After a 401. Credentials that are under a second old would only be loaded the same again."""
        if self.credentials is rejected and time.monotonic() - self._reloaded_at >= 1:
            try:
                await self.renew_credentials()
            except NotSent as error:
                raise ApiError(f"Unauthorized, and {error}", 401) from error

    async def keep_credentials_fresh(self) -> None:
        while True:
            await asyncio.sleep(CREDENTIALS_SECONDS)
            try:
                await self.renew_credentials()
            except NotSent as error:
                log.warning("keeping the old credentials", extra={"problem": str(error)})

    async def close(self) -> None:
        if self._reloading:
            self._reloading.cancel()
        for session in self._sessions:
            await session.close()


class Pool:
    def __init__(self, client: Client, session: aiohttp.ClientSession, patch_type: str) -> None:
        self._client = client
        self._session = session
        self._patch_type = patch_type

    async def get(
        self, path: str, query: Mapping[str, str] | None = None, seconds: float = REQUEST_SECONDS
    ) -> Json:
        return parse(await self.send("GET", path, query=query, seconds=seconds))

    async def send(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        *,
        query: Mapping[str, str] | None = None,
        seconds: float = REQUEST_SECONDS,
        queue_seconds: float = CONNECT_SECONDS,
    ) -> bytes:
        """The body of a successful reply, unparsed since most callers need none. Raises `ApiError`.

        It waits up to `queue_seconds` for a connection, and then `seconds` for the server.
        """
        async with self.open(method, path, body, query, _limits(queue_seconds, seconds)) as reply:
            return await reply.read()

    async def get_at_most(
        self, path: str, query: Mapping[str, str], seconds: float, most: float
    ) -> bytes | None:
        """The body, unparsed, or None as soon as it turns out longer than `most` bytes."""
        chunks, size = [], 0
        async with self.open("GET", path, None, query, _limits(CONNECT_SECONDS, seconds)) as reply:
            async for chunk in reply.iter_any():
                if (size := size + len(chunk)) > most:
                    return None
                chunks.append(chunk)
        return b"".join(chunks)

    @asynccontextmanager
    async def open(
        self,
        method: str,
        path: str,
        body: Json | None,
        query: Mapping[str, str] | None,
        limits: aiohttp.ClientTimeout,
    ) -> AsyncIterator[aiohttp.StreamReader]:
        """A successful reply as a stream. Trouble while reading it is an `ApiError` too."""
        if self._client.credentials.expires_at <= time.time():
            await self._client.renew_credentials()
        try:
            used = self._client.credentials
            response = await self._request(used, method, path, body, query, limits)
            if response.status == 401:
                response.release()
                await self._client.replace_credentials(used)
                response = await self._request(self._client.credentials, method, path, body, query, limits)
            async with response:
                if response.status >= 300:
                    raise _refusal(response, await response.read())
                yield response.content
        except TimeoutError as error:
            raise ApiError("the API server did not answer in time") from error
        except (aiohttp.ClientError, OSError) as error:
            raise ApiError(f"the connection to the API server broke: {error}") from error

    def _request(
        self,
        credentials: Credentials,
        method: str,
        path: str,
        body: Json | None,
        query: Mapping[str, str] | None,
        limits: aiohttp.ClientTimeout,
    ) -> Awaitable[aiohttp.ClientResponse]:
        headers = {"Content-Type": self._patch_type if method == "PATCH" else "application/json"}
        if credentials.authorization:
            headers["Authorization"] = credentials.authorization
        return self._session.request(
            method,
            credentials.server + path,
            params=query,
            data=None if body is None else orjson.dumps(body),
            headers=headers,
            timeout=limits,
            allow_redirects=False,
            ssl=credentials.tls,
            server_hostname=credentials.tls_server_name,
            proxy=credentials.proxy,
        )


@cache
def _limits(queue_seconds: float, seconds: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(
        total=queue_seconds + seconds, connect=queue_seconds, sock_connect=CONNECT_SECONDS, sock_read=seconds
    )


def parse(body: bytes | Raw) -> Json:
    try:
        document = leniently(orjson.loads, body)
    except orjson.JSONDecodeError as error:
        raise ApiError(f"the API server's reply is not JSON: {error}") from error
    if not isinstance(document, dict):
        raise ApiError("the API server's reply is not a JSON object")
    return document


def _refusal(response: aiohttp.ClientResponse, body: bytes) -> ApiError:
    try:
        status = parse(body)
        message, reason = str(status["message"]), str(status.get("reason", ""))
        causes = [cause.get("reason") for cause in (status.get("details") or {}).get("causes") or ()]
    except (ApiError, KeyError, AttributeError, TypeError):  # a proxy's page, or the overload filter's text
        message, reason, causes = f"{response.status} {response.reason}", "", []
    asked = response.headers.get("Retry-After", "")
    retry_after = min(float(asked), MAX_RETRY_AFTER) if asked.isdecimal() else 0
    return ApiError(message, response.status, retry_after, reason, causes)
