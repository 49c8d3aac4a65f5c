"""The one way into the core: adds the time, contains exceptions and passes the instructions on."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping, Sequence

from app.kube.inbox import Arguments
from app.kube.writer import Write
from app.model.instructions import AnswerBind, CatchUp
from app.model.pod import PodFacts
from app.model.refusals import BindFailed, Refusal
from app.model.webhooks import Verdict
from app.web.api.status import Status

log = logging.getLogger(__name__)

BIND_SECONDS = 28.0  # just under the `httpTimeout` of the shipped scheduler configuration
_MAX_SLEEP = 1.0  # deadlines are by the wall clock, which can be stepped
_FAILED_SLICES = 50  # so many in a row, and only a restart will help
_STOPPING = BindFailed("Usher is stopping")


class Driver:
    def __init__(
        self, status: Status, perform: Callable[[Write], None], prove: Callable[[CatchUp], None]
    ) -> None:
        self.engine = status.engine
        self._status = status
        self._perform, self._prove = perform, prove
        self._stirred = asyncio.Event()
        self._binds: dict[str, list[asyncio.Future[Refusal | None]]] = {}
        self._alarm: asyncio.TimerHandle | None = None
        self._closed = False

    def close(self) -> None:
        """Answer the binds that wait, so that the scheduler tries them again elsewhere or later."""
        self._closed = self._status.stopping = True
        for uid in self._binds:
            self._answer(AnswerBind(uid, _STOPPING))

    def tell(self, event: Callable[[*Arguments, float], object], *arguments: *Arguments) -> None:
        try:
            event(*arguments, time.time())
        except Exception:
            self._status.core_errors += 1
            log.exception("the core failed on an event", extra={"event": event.__name__})
        self.settle()

    def settle(self) -> None:
        """Follows any call that may have changed the core."""
        self._dispatch()
        self._stirred.set()

    def filter(self, pod: PodFacts, nodes: Sequence[str]) -> Verdict:
        try:
            return self.engine.filter(pod, nodes, time.time())
        finally:
            self.settle()

    def prioritize(self, pod: PodFacts, nodes: Sequence[str]) -> list[int]:
        return self.engine.prioritize(pod, nodes)

    def preempt(self, pod: PodFacts, proposals: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
        try:
            return self.engine.preempt(pod, proposals, time.time())
        finally:
            self.settle()

    async def bind(self, uid: str, node: str) -> Refusal | None:
        if self._closed:
            return _STOPPING
        answer: asyncio.Future[Refusal | None] = asyncio.get_running_loop().create_future()
        waiting = self._binds.setdefault(uid, [])
        waiting.append(answer)
        try:
            self.engine.bind(uid, node, time.time())
            self.settle()
            async with asyncio.timeout(BIND_SECONDS):
                return await answer
        except TimeoutError:
            return BindFailed(f"no outcome within {BIND_SECONDS:.0f} s")
        finally:
            waiting.remove(answer)
            if not waiting:
                del self._binds[uid]

    async def run(self) -> None:
        """Let the core work in slices: soon after each event, and when its next timer is due."""
        failures = 0
        while True:
            self._stirred.clear()
            began = time.perf_counter()
            try:
                more, failures = self.engine.work(time.time()), 0
            except Exception:
                self._status.core_errors += 1
                more, failures = True, failures + 1
                if failures >= _FAILED_SLICES:
                    raise
                log.exception("the core failed while allocating")
            self._status.counters.passes.observe(time.perf_counter() - began)
            self._dispatch()
            if more:
                await asyncio.sleep(0.1 if failures else 0)
            else:
                await self._rest()

    async def _rest(self) -> None:
        """Events come far more often than deadlines, so an alarm that is early enough is left standing."""
        deadline, loop = self.engine.next_deadline(), asyncio.get_running_loop()
        delay = _MAX_SLEEP if deadline is None else min(max(deadline - time.time(), 0.001), _MAX_SLEEP)
        if self._alarm is None or loop.time() + delay < self._alarm.when() - 0.001:
            if self._alarm:
                self._alarm.cancel()
            self._alarm = loop.call_later(delay, self._ring)
        await self._stirred.wait()

    def _ring(self) -> None:
        self._alarm = None
        self._stirred.set()

    def _dispatch(self) -> None:
        for instruction in self.engine.take_instructions():
            if isinstance(instruction, AnswerBind):
                self._answer(instruction)
            elif isinstance(instruction, CatchUp):
                self._prove(instruction)
            else:
                self._perform(instruction)

    def _answer(self, instruction: AnswerBind) -> None:
        for answer in self._binds.get(instruction.uid, ()):
            if not answer.done():
                answer.set_result(instruction.refusal)
