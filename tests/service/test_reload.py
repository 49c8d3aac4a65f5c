from dataclasses import replace

import pytest

from app.config.settings import Settings
from app.kube.events import ObjectReference
from app.service import sources
from app.service.reload import follow_configuration
from app.service.sources import FileSource
from tests.fakes import running, until

pytestmark = pytest.mark.anyio


def document(*queues):
    children = "".join(f"    - name: {name}\n" for name in queues)
    return f"partitions:\n- name: default\n  queues:\n  - name: root\n    queues:\n{children}"


@pytest.fixture
def events():
    return []


@pytest.fixture
async def source(tmp_path, status, driver, events, monkeypatch):
    monkeypatch.setattr(sources, "POLL_SECONDS", 0.005)
    (tmp_path / "queues.yaml").write_text(document("a"))
    source = FileSource(tmp_path / "queues.yaml", ObjectReference("Pod", "ns", "usher"))
    status.configuration = await source.load()
    async with running(follow_configuration(source, status, driver, events.append)):
        yield source


@pytest.mark.parametrize(
    ("content", "problem"),
    [(None, "cannot be read"), ("", "empty"), ("partitions: [", "not valid YAML")],
    ids=["missing", "empty", "broken"],
)
async def test_a_bad_file_leaves_the_last_good_one_in_force(
    tmp_path, source, status, events, content, problem
):
    path = tmp_path / "queues.yaml"
    path.unlink() if content is None else path.write_text(content)
    await until(lambda: status.configuration_problems)
    assert problem in status.configuration_problems[0]
    assert (status.configuration.text, status.engine.calls) == (document("a"), [])
    assert [(event.reason, event.warning) for event in events] == [("ConfigurationRefused", True)]

    path.write_text(document("b"))
    await until(lambda: status.reloads)
    assert (status.configuration_problems, status.configuration.text) == ((), document("b"))
    assert status.engine.calls == [("configure", status.configuration.partition)]


async def test_a_file_caught_half_written_is_not_applied_though_it_parses(source, status, monkeypatch):
    whole = document("a", "b", "c").encode()
    reads = iter([b"", *[document("a", "b").encode()] * sources.STEADY_POLLS])
    monkeypatch.setattr(source, "_read", lambda: next(reads, whole))
    await until(lambda: status.reloads)
    assert (status.configuration.text.encode(), status.reloads, status.refused_reloads) == (whole, 1, 0)


async def test_with_hot_refresh_off_a_change_waits_for_a_restart(tmp_path, source, status, caplog):
    status.configuration = replace(status.configuration, settings=Settings(hot_refresh=False))
    (tmp_path / "queues.yaml").write_text(document("b"))
    await until(lambda: "hot refresh is off" in caplog.text)
    assert (status.configuration.text, status.engine.calls) == (document("a"), [])
