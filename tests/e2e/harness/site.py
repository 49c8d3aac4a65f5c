"""The real API listener on loopback, over an in-memory cluster."""

import asyncio
import threading

from app.config.loading import default_configuration
from app.sandbox.process import LOOPBACK, free_port
from app.web.api.routes import create_api
from app.web.api.status import Status
from app.web.http.listener import Address, Listener


class Site:
    def __init__(self, world, **fields):
        self.world = world
        self.status = Status(world.engine, default_configuration(), **fields)
        self._address = Address(LOOPBACK, free_port())
        self.url = f"http://{self._address}/"
        self._api = create_api(self.status)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.start()

    def start(self):
        self._serving = self._call(self._loop.create_task, Listener(self._address).serve(self._api))

    def stop(self):
        self._call(self._serving.cancel)
        asyncio.run_coroutine_threadsafe(asyncio.wait([self._serving]), self._loop).result()

    def close(self):
        self.stop()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def change(self, action):
        """Runs `action(world)` on the loop that owns the engine, and lets the world settle."""
        self._call(lambda: (action(self.world), self.world.settle()))

    def sample(self, at):
        """Adds the present to the history, as if taken at another time."""
        summary = asyncio.run_coroutine_threadsafe(self.status.summary.get(), self._loop).result()
        self._call(self.status.history.add, self.world.engine.view, summary, at)

    def _call(self, function, *arguments):
        async def call():
            return function(*arguments)

        return asyncio.run_coroutine_threadsafe(call(), self._loop).result()
