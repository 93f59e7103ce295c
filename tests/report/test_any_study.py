"""Whatever state its runs are in, a study gives a coherent analysis and charts."""

import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import syllabi as sy
from report.synthetic import write_manifest, write_run
from syllabi.report.analysis import gather
from syllabi.report.render import gallery

RUNS = st.fixed_dictionaries(
    {
        "scores": st.lists(st.sampled_from([None, 0, 0.5, 5, -3, 1e30]), max_size=5),
        "cost": st.sampled_from([1, 7.5]),
        "outcome": st.sampled_from(["finished", "finished", "diverged", "failed", None]),
        "settings": st.sampled_from([("target", "multi"), ("multi",)]),
    }
)


@pytest.mark.slow
@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    runs=st.dictionaries(st.tuples(st.sampled_from("abc"), st.integers(0, 2)), RUNS, min_size=1),
    scoring=st.builds(
        sy.Scoring, st.just("m"), st.sampled_from(["lower", "higher"]), st.sampled_from([None, 1])
    ),
    training=st.sampled_from([None, {"steps": 4}, {"compute": 8, "stop_when_solved": True}]),
)
@example(  # the only score is from before any training
    runs={("a", 0): {"scores": [0]}, ("a", 1): {"scores": [None, None]}},
    scoring=sy.Scoring("m", "lower"),
    training=None,
)
def test_any_study(tmp_path_factory, runs, scoring, training):
    folder = tmp_path_factory.mktemp("any")
    if training:
        write_manifest(folder, "abc", range(3), scoring=scoring, **training)
    for (label, seed), options in runs.items():
        write_run(folder, label, seed, scoring=scoring, **options)
    evidence = gather(folder, None, None, None, None, None)
    assert str(evidence.analysis).startswith(evidence.analysis.verdict[0])
    for row in evidence.analysis.summary:
        assert all(value == value for value in vars(row).values())  # so none is NaN
        assert (
            row.result in (None, "undecided") or not row.difference_low <= 0 <= row.difference_high
        )
        if row.ci_low is not None:
            assert 0 <= row.ci_low <= row.restricted_mean <= row.ci_high <= row.horizon
    for figure in gallery.draw(evidence).values():
        json.dumps(figure.spec, allow_nan=False)
