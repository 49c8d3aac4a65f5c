import asyncio
import json
import os
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import pytest

from app.kube.client import ApiError, Client, NotSent
from app.kube.credentials import CredentialsError, load_credentials
from app.sandbox.credentials import write_certificate
from tests.fakes import failure

pytestmark = pytest.mark.anyio

KUBECONFIG = """\
current-context: c
contexts: [{name: c, context: {cluster: k, user: u}}]
clusters: [{name: k, cluster: {server: "http://127.0.0.1:1/"}}]
users: [{name: u, user: %s}]
"""


async def test_a_token_file_is_read_afresh_without_its_newline(tmp_path):
    (tmp_path / "config").write_text(KUBECONFIG % "{tokenFile: token}")
    for token in ("one", "two"):
        (tmp_path / "token").write_text(token + "\n")
        credentials = await load_credentials(tmp_path / "config")
        assert (credentials.server, credentials.authorization) == ("http://127.0.0.1:1", f"Bearer {token}")


async def test_an_exec_plugin_gives_the_token(tmp_path):
    version = "client.authentication.k8s.io/v1"
    output = f'{{"apiVersion": "{version}", "kind": "ExecCredential", "status": {{"token": "made"}}}}'
    user = f"{{exec: {{apiVersion: {version}, command: echo, args: ['{output}']}}}}"
    (tmp_path / "config").write_text(KUBECONFIG % user)
    assert (await load_credentials(tmp_path / "config")).authorization == "Bearer made"


@pytest.mark.parametrize("text", ["", "[1, 2]", "users: [{token: secret-token"])
async def test_a_bad_kubeconfig_is_named_and_not_quoted(tmp_path, text):
    (tmp_path / "config").write_text(text)
    with pytest.raises(CredentialsError, match="cannot load credentials from") as caught:
        await load_credentials(tmp_path / "config")
    assert "secret-token" not in str(caught.value)


VERSION = "client.authentication.k8s.io/v1"
LONG_AGO = "2020-01-01T00:00:00Z"


def write_kubeconfig(path, server="http://127.0.0.1:1", user=None, **cluster):
    path.write_text(
        json.dumps(
            {
                "current-context": "c",
                "contexts": [{"name": "c", "context": {"cluster": "k", "user": "u"}}],
                "clusters": [{"name": "k", "cluster": {"server": server, **cluster}}],
                "users": [{"name": "u", "user": user or {"token": "t"}}],
            }
        )
    )
    return path


class Plugin:
    """A script beside a kubeconfig. It counts its runs, and fails while it has no answer."""

    def __init__(self, directory, server):
        self.directory = directory
        self.user = {"exec": {"apiVersion": VERSION, "command": "./plugin"}}
        self.kubeconfig = write_kubeconfig(directory / "config", server, self.user)
        script = directory / "plugin"
        script.write_text(
            f"#!/bin/sh\ncd {directory}; echo >> runs; while [ -e hang ]; do sleep 0.02; done; cat answer\n"
        )
        script.chmod(0o700)

    @property
    def runs(self):
        return len((self.directory / "runs").read_text())

    def answer(self, **status):
        reply = {"apiVersion": VERSION, "kind": "ExecCredential", "status": status}
        (self.directory / "answer").write_text(json.dumps(reply))

    def fail(self):
        (self.directory / "answer").unlink()


@pytest.fixture
def plugin(tmp_path, api):
    return Plugin(tmp_path, api.url)


@asynccontextmanager
async def connected(kubeconfig):
    load = partial(load_credentials, kubeconfig)
    client = Client(await load(), load)
    try:
        yield client.pool(4)
    finally:
        await client.close()


def tokens(api):
    return [request.authorization.removeprefix("Bearer ") for request in api.requests]


async def test_a_relative_command_is_beside_the_kubeconfig_that_names_it(plugin, tmp_path, monkeypatch):
    plugin.answer(token="made")
    (tmp_path / "other").mkdir()
    monkeypatch.chdir(tmp_path / "other")
    assert (await load_credentials(Path("../config"))).authorization == "Bearer made"


@pytest.mark.parametrize("status", [None, {}, {"token": ""}, {"token": "t", "clientCertificateData": "c"}])
async def test_a_plugin_that_gives_no_credentials_is_an_error(plugin, status):
    if status is not None:
        plugin.answer(**status)
    with pytest.raises(CredentialsError, match="exec: "):
        await load_credentials(plugin.kubeconfig)


async def test_a_plugin_may_give_a_certificate(plugin, tmp_path):
    write_kubeconfig(plugin.kubeconfig, "https://127.0.0.1:1", plugin.user)
    certificate, key = tmp_path / "cert", tmp_path / "key"
    write_certificate(certificate, key)
    plugin.answer(clientCertificateData=certificate.read_text(), clientKeyData=key.read_text())
    assert (await load_credentials(plugin.kubeconfig)).authorization == ""
    plugin.answer(clientCertificateData=certificate.read_text(), clientKeyData="no key")
    with pytest.raises(CredentialsError, match="SSL"):
        await load_credentials(plugin.kubeconfig)


async def test_a_token_in_the_kubeconfig_comes_before_its_plugin(plugin):
    plugin.answer(token="made")
    write_kubeconfig(plugin.kubeconfig, user=plugin.user | {"token": "written"})
    assert (await load_credentials(plugin.kubeconfig)).authorization == "Bearer written"


async def test_after_expiry_a_failed_run_fails_the_request_and_the_next_runs_it_again(api, plugin):
    plugin.answer(token="old", expirationTimestamp=LONG_AGO)
    async with connected(plugin.kubeconfig) as pool:
        plugin.fail()
        with pytest.raises(NotSent, match="process returned 1"):
            await pool.get("/x")
        plugin.answer(token="new", expirationTimestamp="2999-01-01T00:00:00Z")
        await asyncio.gather(pool.get("/x"), pool.get("/x"))
        await pool.get("/x")
    assert (tokens(api), plugin.runs) == (["new"] * 3, 3)


async def test_after_a_401_a_failed_run_fails_the_request_and_the_next_runs_it_again(api, plugin):
    plugin.answer(token="revoked")
    api.script("GET", "/x", failure(401), failure(401))
    async with connected(plugin.kubeconfig) as pool:
        plugin.fail()
        with pytest.raises(ApiError, match="process returned 1") as caught:
            await pool.get("/x")
        assert caught.value.status == 401
        plugin.answer(token="new")
        await pool.get("/x")
    assert tokens(api) == ["revoked", "revoked", "new"]


async def test_a_slow_plugin_fails_requests_in_time_and_runs_only_once(api, plugin, tmp_path, monkeypatch):
    plugin.answer(token="old", expirationTimestamp=LONG_AGO)
    async with connected(plugin.kubeconfig) as pool:
        plugin.answer(token="new")
        (tmp_path / "hang").touch()
        with monkeypatch.context() as impatient:
            impatient.setattr("app.kube.client.REQUEST_SECONDS", 0.05)
            failed = [*await asyncio.gather(pool.get("/x"), return_exceptions=True)]
            failed += await asyncio.gather(pool.get("/x"), return_exceptions=True)
        (tmp_path / "hang").unlink()
        await pool.get("/x")
    assert [type(error) for error in failed] == [NotSent, NotSent]
    assert (tokens(api), plugin.runs) == (["new"], 2)


@pytest.fixture
def environment(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    return lambda variables: [monkeypatch.setenv(name, value) for name, value in variables.items()]


PROXY = "http://127.0.0.1:2"
SET = {"HTTPS_PROXY": PROXY}


@pytest.mark.parametrize(
    ("server", "variables", "proxy_url", "expected"),
    [
        pytest.param("api.test", SET, "", PROXY, id="from-the-environment"),
        pytest.param("api.test", {"https_proxy": "127.0.0.1:2"}, "", PROXY, id="no-scheme"),
        pytest.param("api.test", {"HTTP_PROXY": PROXY, "ALL_PROXY": PROXY}, "", None, id="not-for-https"),
        pytest.param("api.test", SET | {"NO_PROXY": "other, .test"}, "", None, id="a-domain"),
        pytest.param("api.test", SET | {"NO_PROXY": "*.test"}, "", None, id="a-wildcard"),
        pytest.param("api.test", SET | {"NO_PROXY": "*"}, "", None, id="everything"),
        pytest.param("192.0.2.1:443", SET | {"NO_PROXY": "192.0.2.0/24"}, "", None, id="a-range"),
        pytest.param("192.0.2.1:443", SET | {"NO_PROXY": "192.0.3.0/24"}, "", PROXY, id="another-range"),
        pytest.param("127.0.0.1:1", SET, "", None, id="loopback"),
        pytest.param(
            "api.test", {"HTTPS_PROXY": "127.0.0.1:3", "NO_PROXY": "*"}, PROXY, PROXY, id="proxy-url"
        ),
    ],
)
async def test_which_proxy_is_chosen(tmp_path, environment, server, variables, proxy_url, expected):
    environment(variables)
    cluster = {"proxy-url": proxy_url} if proxy_url else {}
    kubeconfig = write_kubeconfig(tmp_path / "config", f"https://{server}", **cluster)
    assert (await load_credentials(kubeconfig)).proxy == expected


async def test_a_socks_proxy_is_refused_by_name(tmp_path):
    kubeconfig = write_kubeconfig(tmp_path / "config", **{"proxy-url": "socks5://127.0.0.1:2"})
    with pytest.raises(CredentialsError, match="must be http or https, not socks5"):
        await load_credentials(kubeconfig)


async def test_a_proxy_is_asked_for_a_tunnel_and_sees_no_token(api, tmp_path):
    api.script("CONNECT", "", failure(407))
    proxy_url = api.url.replace("://", "://ann:secret@")
    kubeconfig = write_kubeconfig(tmp_path / "config", "https://127.0.0.1:1", **{"proxy-url": proxy_url})
    async with connected(kubeconfig) as pool:
        with pytest.raises(NotSent, match="407") as caught:
            await pool.get("/x")
    assert [(request.verb, request.authorization) for request in api.requests] == [("CONNECT", None)]
    assert "secret" not in str(caught.value)
