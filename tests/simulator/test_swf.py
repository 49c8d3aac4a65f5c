import pytest

from app.simulator.inputs.files import InputError
from app.simulator.inputs.loading import load_scenario
from tests.simulator.builders import queue, queues

HEADER = "; Version: 2.2\n;\n; Note: arrival, in seconds; UTC\n\n"


def line(number=1, at=0, ran=60, processors=1, asked=-1, limit=-1, status=1, user=-1, group=-1, queue=-1):
    usage = f"{number:4} {at} -1 {ran} {processors} 7.50 -1"
    return f"{usage} {asked} {limit} -1 {status} {user} {group} -1 {queue} -1 -1 -1\n"


@pytest.fixture
def load(save):
    def scenario(content, name=None, nodes=("4:cpu=8",), **options):
        loaded = load_scenario(nodes=nodes, traces=[save(content, name)], **options)
        return list(loaded.arrivals[-1]), loaded.warnings

    return scenario


@pytest.mark.parametrize(
    "saved",
    [str, lambda text: text.replace("\n", "\r\n"), lambda text: text.replace(" ", "\t"), str.rstrip],
    ids=["plain", "crlf", "tabs", "no-last-newline"],
)
def test_a_log_is_known_by_its_content(load, saved):
    text = HEADER + line(7, 5, 60.5, limit=900, user=3, group=2) + "; a note\n" + line(8, 40_000_000)
    (first, second), warnings = load(saved(text))
    pod = first.template
    assert (pod.name, first.arrival, first.duration, pod.run_time) == ("job-7", 5, 60.5, 900)
    assert (pod.submission.user.name, pod.submission.user.groups) == ("user-3", ("group-2",))
    assert (second.arrival, second.template.run_time, warnings) == (40_000_000, None, [])


@pytest.mark.parametrize(
    ("nodes", "option", "processors", "pods", "each"),
    [
        (["4:cpu=8"], None, 8, 1, {"cpu": 8000}),
        (["4:cpu=7900m"], None, 8, 2, {"cpu": 7000}),
        (["1:cpu=64", "4:cpu=8"], None, 17, 3, {"cpu": 8000}),
        (["9:cpu=8", "4:cpu=64,gpu=4"], None, 3, 1, {"nvidia.com/gpu": 3}),
        (["4:cpu=64,gpu=4"], "cpu", 65, 2, {"cpu": 64000}),
    ],
)
def test_more_than_a_node_is_a_gang_of_whole_nodes(load, nodes, option, processors, pods, each):
    [job], _ = load(line(processors=processors), nodes=nodes, processor=option)
    assert (job.parallelism, job.template.request) == (pods, {**each, "pods": 1})
    assert bool(job.template.gang.spec) == (pods > 1)


def test_a_gang_never_gives_up(simulate):
    result = simulate("2:cpu=8", trace=line(1, ran=7200) + line(2, at=1, processors=16))
    assert (result["ended"], result["seconds"]) == ("finished", 7200 + 60)
    assert result["queues"]["(cluster)"]["wait"]["p50"] == 7199  # no member took the free node


def test_only_jobs_that_ran_are_kept(load):
    kept = [line(1, status=5), line(2, status=0), line(3, ran=0), line(4, processors=-1, asked=2)]
    never = [line(ran=-1, status=5), line(ran=0, status=5), line(processors=-1)]
    jobs, [warning] = load("".join([*kept, *never, line(4, status=2), line(4, status=3)]))
    assert [job.template.name for job in jobs] == ["job-1", "job-2", "job-3", "job-4"]
    assert warning.endswith(":5: jobs that never ran, or have no processors, are left out: 3")


@pytest.mark.parametrize(
    ("tree", "asked"),
    [
        ([queue("default"), queue("hpc", queue("queue-1"))], ["root.hpc.queue-1", ""]),
        ([queue("batch")], ["root.batch", "root.batch"]),
    ],
)
def test_a_queue_number_names_a_leaf_if_there_is_a_choice(load, save, tree, asked):
    jobs, _ = load(line(queue=1) + line(queue=2), queues=save(queues(*tree)))
    assert [job.template.submission.queue for job in jobs] == asked


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (HEADER + "1 0 -1 60\n", {}, ":5: a job in Standard Workload Format has 18 fields, and this has 4"),
        (line() + line(ran="long"), {}, ":2: field 4: 'long' is not a number"),
        (line(at=-1), {}, ":1: arrival: '-1"),
        (HEADER, {}, ": the trace has no jobs"),
        (line(), {"processor": "gpu"}, "a processor is one nvidia.com/gpu, and no node has one"),
        (line(), {"processor": "core"}, "--processor: 'core' is not cpu, gpu or"),
    ],
    ids=["short", "word", "no-arrival", "empty", "no-such-node", "no-such-resource"],
)
def test_a_faulty_log_names_the_cause(load, content, options, message):
    with pytest.raises(InputError, match=message):
        load(content, "log.swf", **options)
