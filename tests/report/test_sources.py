"""What the report says of a recorded mixture."""

import re

import pytest

import syllabi as sy
from syllabi.curves.readers.run_folder import read_folder
from syllabi.report import analyse
from syllabi.report.render.charts.maps import task_maps
from syllabi.report.text.sources import MOST_SOURCES, Cell, source_table
from syllabi.runlog.journal import Journal
from syllabi.runlog.log import LOG_NAME, append_events
from syllabi.runlog.records import read_runs, run_folder

pytestmark = pytest.mark.filterwarnings("ignore:.*repeat")

SCORING = sy.Scoring("loss", "lower")
SIZES = {"web": 9_000, "wiki": 900, "poems": 100}


def record(folder, label, syllabus, seed=0, sizes=SIZES, tokens=300, **options):
    """Ten steps of so many tokens, in exactly the shares asked for."""
    tasks = sy.Tasks.named(sizes, sizes, "tokens")
    curriculum = sy.Curriculum(tasks, syllabus, seed, **options)
    journal = Journal(curriculum, label, SCORING)
    for step in range(10):
        draw = curriculum.sample(mixed=True)
        curriculum.use(
            {task: tokens * share for task, share in zip(tasks, draw.shares, strict=True)}
        )
        journal.trained([tasks.index(draw.task)], 1)
        journal.evaluated(None, 10 - step + seed / 10, None)
    journal.ended("finished")
    (own := run_folder(folder, label, seed)).mkdir(parents=True)
    append_events(own / LOG_NAME, journal.take())


def table_of(folder):
    return source_table(read_folder(folder).records.values())


def test_each_source_has_its_tokens_share_and_epochs(tmp_path):
    for seed in range(2):
        record(tmp_path, "equal", sy.Uniform(), seed)
    record(tmp_path, "streamed", sy.Uniform(), sizes={"web": 9_000, "feed": None})
    table = table_of(tmp_path)
    assert table.arms == ["equal", "streamed"]
    assert [name for name, _ in table.rows] == ["poems", "wiki", "web", "feed"]
    assert table.rows[0][1] == [Cell("1,000 tokens", "33.3%, 10 epochs", heavy=True), Cell()]
    assert table.rows[3][1] == [Cell(), Cell("1,500 tokens", "50.0%")]


def test_the_table_counts_the_sources_that_it_leaves_out(tmp_path):
    record(tmp_path, "many", sy.Uniform(), sizes={size: size for size in range(1, 54)})
    table = table_of(tmp_path)
    assert (table.rows[-1][0], table.left_out) == (str(MOST_SOURCES), 53 - MOST_SOURCES)


def test_heavy_repetition_is_warned_of_unless_a_cap_allows_it(tmp_path):
    record(tmp_path, "equal", sy.Uniform())
    record(tmp_path, "capped", sy.Uniform(), max_epochs=8, budget=3_000)
    record(tmp_path, "shuffled", sy.Proportional())
    (warning,) = analyse(tmp_path).warnings
    assert re.match(
        r'"equal", seed 0: heavy repetition.* "poems" 10.0 times.*max_epochs=4', warning
    )


def test_steps_of_unequal_tokens_are_not_passed_off_as_equal_compute(tmp_path):
    record(tmp_path, "a", sy.Proportional())
    record(tmp_path, "b", sy.Proportional(), tokens=330)
    assert "tokens a step" not in str(analyse(tmp_path))
    record(tmp_path, "c", sy.Proportional(), tokens=900)
    assert "from 300 to 900 tokens a step" in " ".join(str(analyse(tmp_path)).split())


def test_the_map_shows_tokens_and_not_the_one_task_that_each_draw_names(tmp_path):
    record(tmp_path, "shuffled", sy.Proportional())
    (run,) = read_runs(tmp_path)
    assert run.taught.tolist() == [[270, 27, 3]] * 10
    assert "Share of tokens" in str(task_maps([run], SCORING)[0].spec)


@pytest.mark.parametrize(("temperature", "baseline"), [(1, "c"), (1.0, "c"), (2, "b")])
def test_proportional_is_the_baseline_only_where_it_is_shuffling(tmp_path, temperature, baseline):
    rules = {"a": sy.Fixed({"web": 1}), "b": sy.Uniform(), "c": sy.Proportional(temperature)}
    for label, rule in rules.items():
        record(tmp_path, label, rule)
    analysis = analyse(tmp_path)
    assert {row.baseline for row in analysis.summary if row.syllabus == "a"} == {baseline}
    assert "--baseline" not in str(analysis)
