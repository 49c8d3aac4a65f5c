import os

import pytest

from app.simulator.inputs.files import InputError
from tests.simulator.builders import read_trace

HEADER = "arrival,duration,queue,cpu,memory\n"
SHEET = HEADER.replace(",", ";")
CLEAN = HEADER + "0,90,root.a,0.5,1Gi\n3600,90,root.b,2,\n"


@pytest.mark.parametrize(
    "content",
    [
        pytest.param("\ufeff" + CLEAN.replace("\n", "\r\n"), id="bom-and-crlf"),
        pytest.param(CLEAN.replace(",", "\t").encode("utf-16"), id="excel-unicode-text"),
        pytest.param(CLEAN.replace(",", ";"), id="semicolons"),
        pytest.param("My jobs,,,,\nExported 2026-03-01\n\n" + CLEAN, id="titles"),
        pytest.param("[draft] jobs\n" + CLEAN, id="title-in-brackets"),
        pytest.param("sep=;\r\n" + CLEAN.replace(",", ";"), id="separator-line"),
        pytest.param(SHEET + "0;90,0;root.a;0,5;1,0Gi\n3.600;90;root.b;2;\n", id="decimal-commas"),
        pytest.param(HEADER + '0,90,root.a,0.5,1Gi\n"3,600",90,root.b,2,\n', id="thousands"),
        pytest.param(CLEAN.replace(HEADER, HEADER + "s,(seconds),,[cores],\n"), id="base-units"),
        pytest.param(
            HEADER + "h,min,name,m,GiB\n0,1.5,root.a,500,1\n1,90s,root.b,2000,\n", id="row-of-units"
        ),
        pytest.param(
            "Arrival (h),duration [min],queue,cpu,memory (MiB)\n0,1.5,root.a,0.5,1024\n1,1.5,root.b,2,\n",
            id="units-in-the-header",
        ),
        pytest.param(CLEAN + "Total,180,,2.5,\n", id="total"),
        pytest.param(CLEAN + "3600,180,TOTAL,2.5,\n,,,,\n", id="total-that-looks-like-a-job"),
        pytest.param(CLEAN + ",180,,2.5,\n", id="total-with-no-label"),
        pytest.param(CLEAN.replace(",", " , "), id="padded"),
        pytest.param(
            "# a comment\n\n" + CLEAN.replace("\n", "\n,,,,\n# more\n"), id="comments-and-empty-rows"
        ),
        pytest.param(CLEAN.replace(HEADER, HEADER.title()), id="capitals"),
        pytest.param(HEADER + '0s,1m30s,"root.a",500m,1024Mi\n1h,00:01:30,root.b,2.0,0\n', id="other-units"),
        pytest.param(
            CLEAN.replace("\n0,", "\n2026-03-01T09:00:00Z,").replace("3600", "2026-03-01 11:00:00+01:00"),
            id="dates",
        ),
        pytest.param(CLEAN.replace("\n0,", "\n1770000000,").replace("3600", "1770003600"), id="unix-times"),
        pytest.param(
            '{"arrival": 0, "duration": "90", "queue": "root.a", "cpu": 0.5, "memory": "1Gi"}\n\n'
            '{"arrival": 3600, "duration": 90, "queue": "root.b", "cpu": 2, "memory": null}',
            id="json-lines",
        ),
    ],
)
def test_a_trace_reads_the_same_however_it_was_saved(save, content):
    jobs = list(read_trace(save(content)))
    assert [
        (job.arrival, job.duration, job.template.submission.queue, job.template.request) for job in jobs
    ] == [
        (0, 90, "root.a", {"cpu": 500, "memory": 2**30, "pods": 1}),
        (3600, 90, "root.b", {"cpu": 2000, "pods": 1}),
    ]


def test_rows_may_be_in_any_order(save):
    assert [job.arrival for job in read_trace(save("arrival,duration,cpu\n5,1,1\n9,1,1\n2,1,1\n"))] == [
        2,
        5,
        9,
    ]


def test_the_declared_run_time_is_apart_from_the_true_one(save):
    jobs = read_trace(save("arrival,duration,run_time,cpu\n0,60,1h,1\n0,60,,1\n0,60,forever,1\n"))
    assert [(job.duration, job.template.run_time) for job in jobs] == [(60, 3600), (60, None), (60, None)]
    [job] = read_trace(save('{"arrival": 0, "duration": 60, "run_time": 90, "cpu": 1}'))
    assert job.template.run_time == 90


def test_a_pipe_can_be_run_twice():
    reading, writing = os.pipe()
    os.write(writing, CLEAN.encode())
    os.close(writing)
    trace = read_trace(f"/dev/fd/{reading}")
    os.close(reading)
    assert len(list(trace)) == len(list(trace)) == 2


def test_a_total_is_left_out_with_a_warning_but_a_job_may_be_named_so(save):
    trace = read_trace(save("name,arrival,duration,cpu\ntotal,0,5,1\nb,2,5,1\nTotal,2,10,2\n"))
    assert [job.template.name for job in trace] == ["total", "b"]
    [warning] = trace.warnings
    assert warning.endswith(":4: the last row is a total, and is left out")


def test_a_row_that_only_adds_up_is_kept_with_a_warning(save):
    trace = read_trace(save("arrival,duration,cpu\n0,5,1\n2,5,1\n2,10,2\n"))
    assert trace.pods == 3
    assert ":4: the last row is the sum of the others" in trace.warnings[0]


def test_a_misspelt_column_is_pointed_out(save):
    [warning] = read_trace(save(CLEAN.replace("memory", "memroy"))).warnings
    assert warning.endswith("the column 'memroy' is ignored; did you mean 'memory'?")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "\nsoon,1,q,1,\n", ":5: arrival: 'soon' is not a time"),
        (CLEAN + "1,-5,q,1,\n", ":4: duration: '-5' is not a time"),
        (CLEAN + "1,nan,q,1,\n", ":4: duration: 'nan' is not a time"),
        (CLEAN + "1,1e99,q,1,\n", ":4: duration: '1e99' is more than a year"),
        (CLEAN + "1,,q,1,\n", ":4: duration is missing"),
        (CLEAN + "1,1,q,1,16\n", ":4: memory: '16' is only 16 bytes"),
        (CLEAN + '1,1,q,"0,5,0",\n', ":4: cpu: '0,5,0' is not a quantity"),
        (SHEET + "0;1,500;q;1;\n", ":2: duration: '1,500' may be 1500 or 1.500"),
        (SHEET + "0;1.500;q;1;\n0;1;q;0,5;\n", ":3: cpu: '0,5' has a decimal comma, so '1.500' may be 1500"),
        (HEADER + "s,weeks,,,\n0,1,q,1,\n", ":2: duration: 'weeks' is neither a value nor a unit"),
        (CLEAN + "7,7,Total,7,\n", ":4: the last row says 'Total', but is not the sum of the others"),
        (CLEAN + ",7,q,7,\n", ":4: arrival is missing"),
        (CLEAN + "1,1,q,0,5,1Gi\n", ":4: the row has 6 values, and the header names 5"),
        (CLEAN + "1,1,q,1\n", ":4: the row has 4 values"),
        (CLEAN + "1,1,q,,\n", ":4: the job asks for nothing"),
        (CLEAN + '1,1,"q,1,\n2,1,q,1,\n', ":4: not valid CSV"),
        (CLEAN + "2026-01-01,1,q,1,\n", ":4: arrival: dates are mixed"),
        (CLEAN + "01/02/2026,1,q,1,\n", ":4: arrival: '01/02/2026' is not a time"),
        ("0,90,root.a,1,\n" + CLEAN, ":1: a line above the jobs must name the columns"),
        (CLEAN.replace("arrival", "start"), ":1: a line above the jobs must name the columns"),
        ("arrival,cpu,CPU\n", ":1: the column 'cpu' appears twice"),
        ("arrival,duration,cpu,pods,gang\n0,1,1,20000,soft", ":2: gang: it has 20,000 members"),
        ("arrival,duration,cpu,pods\n0,1,1,200000", ":2: pods: more than 150,000 at once"),
        ("arrival,duration,cpu,gang\n0,1,1,maybe", ":2: gang: 'maybe' is not soft, hard"),
        (
            '{"arrival": 0, "duration": 1, "cpu": 1}\n{"arrival": 0,\n',
            ":2: each line must be one JSON object",
        ),
        ('"arrival": 0}\n{"arrival": 0, "duration": 1, "cpu": 1}', ":1: this line is not a job"),
        (HEADER, ": the trace has no jobs"),
        (CLEAN.encode() + b"1,1,caf\xe9,1,\n", ": this is not UTF-8 text"),
    ],
    ids=lambda value: str(value)[-25:],
)
def test_a_faulty_trace_names_its_line(save, content, message):
    path = save(content)
    with pytest.raises(InputError) as raised:
        read_trace(path)
    assert str(raised.value).startswith(path + message)
