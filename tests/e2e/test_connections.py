"""Stalled and idle connections on every listener of a real `usher serve` that has few files."""

import asyncio
import resource
import ssl
import sys
from contextlib import AsyncExitStack

import httpx
import pytest

from app.sandbox.process import LOOPBACK, free_port
from tests.e2e.harness.admission import install, is_called, start
from tests.web.http.stalling import HALF_A_HANDSHAKE, stalled, ways_to_stall

FILES, STALLED = 1024, 1100


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can set another process's limits")
def test_stalled_connections_keep_out_neither_probes_nor_the_scheduler_nor_the_api_server(cluster):
    admission = free_port()
    install(cluster, admission)
    cluster.add_node("n")
    usher = start(cluster, admission)
    resource.prlimit(usher.process.pid, resource.RLIMIT_NOFILE, (FILES, FILES))
    trust = ssl.create_default_context()
    trust.check_hostname, trust.verify_mode = False, ssl.CERT_NONE

    def check():
        for probe in ("/healthz", "/healthz/scheduler", "/readyz", "/metrics"):
            assert httpx.get(usher.api_url + probe, trust_env=False, timeout=20).status_code == 200
        health = httpx.get(
            f"https://{LOOPBACK}:{admission}/health", verify=trust, trust_env=False, timeout=20
        )
        assert health.status_code == 200
        assert is_called(cluster)
        cluster.wait_bound(cluster.add_pod("p", queue="root.a"))

    async def check_among_stalled():
        async with AsyncExitStack() as stack:
            for port, tls, paths in [
                (usher.extender_port, None, (b"/filter", b"/", b"/")),
                (usher.api_port, None, (b"/healthz", b"/healthz", b"/openapi.json")),
                (admission, trust, (b"/mutate", b"/health", b"/health")),
            ]:
                ways = ways_to_stall(*paths)
                for sent in ways.values():
                    await stack.enter_async_context(stalled(port, STALLED // len(ways), sent, tls))
            await stack.enter_async_context(stalled(admission, STALLED // 5, HALF_A_HANDSHAKE))
            await asyncio.to_thread(check)

    asyncio.run(check_among_stalled())
    assert usher.log().count("a listener is full") == 3
    assert "Too many open files" not in usher.log()
