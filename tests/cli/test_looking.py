"""`usher explain`, `queues`, `apps` and `nodes` against a listener on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from typer.testing import CliRunner

from app.cli import remote
from app.cli.main import cli
from app.model.pod import User
from app.sandbox.process import free_port
from tests.web.api.served import busy_cluster

NASTY = "[red]x[/]\x1b[2J:smile:"


@pytest.fixture(scope="module")
def url():
    world = busy_cluster()
    world.pod("odd", 1, "org.ml", app=NASTY, user=User(NASTY))
    world.run(1)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            prefix, _, route = self.path.partition("/usher/")
            if prefix == "/page":
                code, body = 200, b"<html></html>"
            elif prefix == "/locked" and self.headers["Authorization"] != "Bearer a.b-c_d":
                code, body = 401, b'{"message": "a token is required"}'
            else:
                response = world.request(self.path if prefix == "/wrong" else f"/usher/{route}")
                code, body = response.status_code, response.content
            self.send_response(code)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def usher(url, *arguments, **environment):
    return CliRunner().invoke(cli, [*arguments, "--url", url], env=environment, catch_exceptions=False)


def rows(result):
    assert (result.exit_code, result.stderr) == (0, "")
    print(result.stdout)
    return [" ".join(line.split()) for line in result.stdout.splitlines()]


def test_queues_is_a_tree_with_bars(url):
    assert "└─ ml 3 cpu ██████████ 2 1 2 3 at its max" in rows(usher(url, "queues"))


def test_apps_show_gang_progress(url):
    [spark] = [row for row in rows(usher(url, "apps", "--queue", "root.org")) if "spark" in row]
    assert "root.org.etl Reserving 0/1" in spark
    assert "1 of 8 arrived" in spark


def test_nodes_says_when_it_shows_only_some(url):
    shown = rows(usher(url, "nodes", "--limit", "2"))
    assert "off ░░░░░░░░░░ 0/1 - 0 cordoned" in shown
    assert shown[-1] == "2 of 3 nodes; --limit 0 shows all."
    assert rows(usher(url, "nodes", "--search", "zzz")) == ["No nodes."]


def test_json_gathers_every_page(url, monkeypatch):
    monkeypatch.setattr(remote, "_PAGE", 2)
    listing = json.loads(usher(url, "nodes", "--limit", "0", "-o", "json").stdout)
    assert sorted(node["name"] for node in listing["items"]) == ["a", "off", "small"]


@pytest.mark.parametrize(
    ("pod", "expected"),
    [
        ("train3", "In line 2 of 3 in root.org.ml, behind default/train2"),
        ("default/driver", "Gang 1 of 8 arrived, 1 with room"),
        ("default/lost", "Application lost of user nobody, in no queue"),
        ("default/agent", "default/agent is not waiting: it is bound to small"),
    ],
)
def test_explain(url, pod, expected):
    assert expected in rows(usher(url, "explain", pod))


@pytest.mark.parametrize("arguments", [["apps"], ["explain", "odd"]])
def test_a_tenants_text_is_neither_markup_nor_an_escape(url, arguments):
    shown = "\n".join(rows(usher(url, *arguments)))
    assert r"[red]x[/]\x1b[2J:smile:" in shown
    assert "\x1b" not in shown


def test_a_token_comes_from_the_environment(url):
    assert usher(f"{url}/locked", "queues", USHER_TOKEN="a.b-c_d\n").exit_code == 0


@pytest.mark.parametrize(
    ("address", "arguments", "expected"),
    [
        ("127.0.0.1:{closed}", ["queues"], "cannot reach Usher at http://127.0.0.1:"),
        ("http://127.0.0.1:port", ["nodes"], "cannot reach Usher"),
        ("ftp://127.0.0.1:{closed}", ["apps"], "is not an http or https address"),
        ("{url}/page", ["queues"], "does not answer like Usher's API listener"),
        ("{url}/wrong", ["explain", "a/b"], "does not answer like Usher's API listener (HTTP 404)"),
        ("{url}/locked", ["queues"], "USHER_TOKEN"),
        ("{url}", ["explain", "default/what?#"], "Usher knows no pod default/what?#"),
        ("{url}", ["explain", "a/b/c"], "write NAMESPACE/POD"),
        ("{url}", ["apps", "--queue", "ml"], "there is no queue ml"),
    ],
)
def test_a_failure_is_one_plain_line(url, address, arguments, expected):
    result = usher(address.format(url=url, closed=free_port()), *arguments)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert expected in result.stderr
