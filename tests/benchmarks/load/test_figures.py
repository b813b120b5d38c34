"""The parts of the benchmarks that need no server."""

import json
from xml.etree import ElementTree

import pytest

from tests.benchmarks.load import flatness
from tests.benchmarks.load.chart import draw
from tests.benchmarks.load.figures import BACKSTAY, BadPeerFile, medians, read_peers
from tests.benchmarks.load.projection import Projection, project
from tests.benchmarks.load.rig import ROOT
from tests.benchmarks.load.script import new_script, script_in
from tests.benchmarks.load.tables import shown, verdicts

SVG = "{http://www.w3.org/2000/svg}"


def lines(*measured):
    return "\n".join(json.dumps({"peer": "agno", **each}) for each in measured)


def test_each_number_has_its_own_median():
    repeats = [{"chat": {"a": a, "parts": {"b": b}}} for a, b in ((1, 50), (9, 10), (2, 90))]

    assert medians(repeats) == {"chat": {"a": 2, "parts": {"b": 50}}}


def test_peers_repeats_are_grouped_by_peer_workload_and_size():
    text = lines(
        {"startup_ms": 900},
        *({"workload": "paced", "runs": 100, "lag_p99_ms": lag} for lag in (700, 200, 300)),
        {"workload": "paced", "runs": 300, "lag_p99_ms": 9000},
        {"workload": "paced", "runs": 150, "lag_p99_ms": 3000},
        {"peer": "other", "workload": "chat", "runs": 380, "runs_per_s": 38},
    )

    assert read_peers(f"{text}\n\n") == {
        "agno": {
            "paced": {"lag_p99_ms": 300, "repeats": 3},
            "paced-300": {"lag_p99_ms": 9000, "repeats": 1},
        },
        "other": {"chat": {"runs_per_s": 38, "repeats": 1}},
    }


def test_a_session_of_one_turn_takes_the_warm_up_out_of_a_peers_growth():
    whole, one = (
        {"workload": "long", "runs": turns, "db_growth_bytes": 1024 * (100 + 2 * turns)}
        for turns in (200, 1)
    )
    gross = {"db_kb_with_warm_up": 2.5, "repeats": 1}

    assert read_peers(lines(whole))["agno"] == {"long": gross}
    assert read_peers(lines(whole, one))["agno"] == {"long": gross | {"db_kb_per_run": 2}}


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "No line has a workload"),
        ("\nTraceback", "Line 2: Expecting value"),
        (lines({"workload": "chat", "failed": True}), "Line 1: that measurement failed"),
        (lines({"workload": "chat"}), "Line 1 has no 'runs'"),
        (lines({"workload": "chat", "runs": 1, "memory_mb": "much"}), "Line 1: could not convert"),
    ],
)
def test_a_bad_peer_file_is_refused(text, problem):
    with pytest.raises(BadPeerFile, match=problem):
        read_peers(text)


def test_verdicts_go_by_the_ratio_in_each_targets_direction():
    ours = {
        "chat": {"cpu_ms_per_run": 10, "runs_per_s": 150},
        "tools": {"cpu_ms_per_run": 21},
        "first": {"first_p50_ms": 9},
        "paced": {"lag_p99_ms": 1},
        "paced-300": {"lag_p99_ms": 500},
    }
    theirs = {
        "chat": {"cpu_ms_per_run": 40, "runs_per_s": 50},
        "tools": {"cpu_ms_per_run": 60},
        "paced": {"lag_p99_ms": 400},
        "paced-300": {"lag_p99_ms": 9000},
    }

    rows = [line.split("|") for line in verdicts(ours, "agno", theirs).splitlines()[2:]]

    assert [(row[5].strip(), row[7].strip()) for row in rows] == [
        ("0.25", "met"),
        ("3.00", "missed"),
        ("0.35", "missed"),
        *[("-", "not measured")] * 4,
        ("1.25", "missed"),
        ("-", "not measured"),
    ]


def test_figures_are_shown_to_three_digits():
    values = (3.9, 40.64, 99.97, 12345.6, -0.001, None)

    assert [*map(shown, values)] == ["3.9", "40.6", "100", "12,346", "0", "-"]


def test_the_projection_leaves_each_replica_room():
    cpu = {"session-store": 1, "memory-service": 0, "postgres": 0.5}
    measured = {"wal_kb_per_run": 10.24, "rows_per_run": 12, "db_kb_per_run": 4}

    assert project(measured | {"cpu_ms_by_process": cpu}) == Projection(
        replicas={"session-store": 15, "memory-service": 1},
        database_cores=8,
        connections=15 * 10 + 8,
        wal_mb_a_second=100,
        rows_a_second=120_000,
        gb_a_day=pytest.approx(3296, abs=1),
        rate_of_one_row=2000,
    )


def test_bars_are_to_scale_and_a_figure_that_one_system_lacks_is_not_drawn():
    ours = {"chat": {"cpu_ms_per_run": 4, "runs_per_s": 400}}

    chart = ElementTree.fromstring(draw({BACKSTAY: ours, "a<b": {"chat": {"cpu_ms_per_run": 40}}}))

    (panel,) = chart.iter(f"{SVG}g")
    short, long = (float(bar.get("width")) for bar in panel.iter(f"{SVG}rect"))
    assert long == 10 * short > 0
    assert {"a<b", "4 ms", "40 ms"} <= {text.strip() for text in panel.itertext()}


def test_the_manuals_chart_is_that_of_its_figures():
    systems = json.loads((ROOT / "docs" / "performance.json").read_bytes())["systems"]

    assert (ROOT / "docs" / "performance.svg").read_text(encoding="utf-8") == draw(systems)


def test_only_the_scripted_answer_passes():
    script = new_script(tokens=5, tools=3, tool="lookup")

    script_in(script.prompt).check("".join(script.words))
    for wrong in (script.words[:-1], script.words[::-1], new_script(tokens=5).words):
        with pytest.raises(AssertionError):
            script.check("".join(wrong))


@pytest.mark.parametrize(
    ("holding", "is_flat"),
    [
        (lambda at: (80 + at % 3, 30 + at % 7), True),
        (lambda at: (200 if at == 78 else 80, 30), True),
        (lambda at: (80 + at / 20, 30), False),
        (lambda at: (80 if at < 50 else 85, 30), False),
        (lambda at: (80, 30 + at), False),
    ],
    ids=["noise", "spike", "leak", "step", "leak of files"],
)
def test_flatness(holding, is_flat):
    samples = [{"gateway": holding(at)} for at in range(80)]

    assert flatness.trends(samples)["gateway"].is_flat == is_flat
