"""The API in front of an in-memory cluster."""

import asyncio
from dataclasses import replace

import httpx

from app.config.loading import default_configuration
from app.model.pod import User
from app.web.api.routes import create_api
from app.web.api.status import Status
from tests.core.world import World, gang_of, queue

P = "/ws/v1/partition/default"
ANN = User("ann", ("staff",))


class Served(World):
    def __init__(self, *queues, **fields):
        super().__init__(*queues, **fields)
        self.status = Status(self.engine, default_configuration(), clock=lambda: self.now)
        self.api = create_api(self.status)

    def set(self, **settings):
        configuration = self.status.configuration
        self.status.configuration = replace(
            configuration, settings=replace(configuration.settings, **settings)
        )

    def client(self):
        return httpx.AsyncClient(transport=httpx.ASGITransport(self.api), base_url="http://127.0.0.1")

    def request(self, path, method="GET", **arguments):
        async def ask():
            async with self.client() as client:
                return await client.request(method, path, **arguments)

        return asyncio.run(ask())

    def get(self, path, **params):
        response = self.request(path, params=params or None)
        assert response.status_code == 200, response.text
        return response.json()

    def own(self, route, **params):
        return self.get(f"/usher/v1/{route}", **params)


def busy_cluster():
    """A bit of everything: a full queue, a waiting gang, a rejection, a foreign pod and an eviction."""
    limits = [{"limit": "staff", "groups": ["staff"], "maxresources": {"cpu": 8}, "maxapplications": 5}]
    world = Served(queue("org", queue("ml", max=2, guaranteed=1), queue("etl", max=16), limits=limits))
    world.node("a", cpu=4).node("small", cpu=1).node("off", cpu=1, unschedulable=True)
    world.pod("foreign", 1, node_name="a")
    world.pod("victim", 1, "org.etl", node_name="small")
    world.daemon("agent", "small")
    world.run(40)
    world.pods_of("train", 4, 1, "org.ml", app="train", user=ANN)
    world.pod("lost", 1, "nowhere")
    world.run(1).pod("driver", 1, "org.etl", app="spark", gang=gang_of(all=(8, 1)), group="all")
    return world.run(5)
