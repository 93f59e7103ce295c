"""A rule's limit on repeats holds however the loop is written, and a stream gives each row once."""

import random
from collections import Counter

import datasets
import pytest
from torch.utils.data import ChainDataset, DataLoader, get_worker_info

import syllabi as sy
from adapters.loader_helpers import through_json
from adapters.mixing_helpers import Flow
from syllabi.adapters.dataloader import CurriculumLoader

pytestmark = pytest.mark.filterwarnings("ignore:The (stream|source) .* has run out")


def rows(name, count):
    return [{"name": name, "row": row, "input_ids": [1] * (1 + row % 3)} for row in range(count)]


def named(batch):
    return [(row["name"], int(row["row"])) for row in batch]


def loader_of(sources, rule=None, steps=100, workers=0, **options):
    mixture = sy.Mixture(sources, rule, **options)
    return CurriculumLoader(
        mixture, batch_size=16, steps=steps, collate_fn=named, num_workers=workers
    )


def repeats(loader, epochs):
    """The most times that a row of each source is delivered."""
    visits = Counter(row for _ in range(epochs) for _, batch in loader for row in batch)
    return {name: max(n for row, n in visits.items() if row[0] == name) for name, _ in visits}


@pytest.mark.parametrize("unit", ["rows", "tokens"])
@pytest.mark.parametrize(
    ("rule", "kind", "limit"),
    [
        (None, list, 4),
        (None, Flow, 4),
        (sy.UniMax(), list, 1),
        (sy.UniMax(max_epochs=2), list, 2),
        (sy.Phases({0: sy.Balanced(), 5_000: {"small": 1}}), list, 4),
    ],
)
def test_the_limit_holds_over_many_passes(rule, kind, limit, unit):
    small = 50 if kind is list else 300  # whose end is not seen at once
    sources = {"big": rows("big", 8_000), "small": kind(rows("small", small))}
    assert repeats(loader_of(sources, rule, unit=unit), epochs=4) == {"big": 1, "small": limit}


def test_once_every_source_has_had_four_epochs_all_are_repeated_equally():
    loader = loader_of({"big": rows("big", 300), "small": rows("small", 20)}, steps=20, unit="rows")
    assert {len(batch) for _ in range(10) for _, batch in loader} == {16}
    assert loader.curriculum.epochs == pytest.approx([10, 10], abs=0.3)


def test_a_later_phase_may_pass_the_limit_of_an_earlier_one():
    rule = sy.Phases({0: sy.UniMax(), 50: {"small": 1}})
    with pytest.warns(UserWarning, match="repeat"):
        found = repeats(loader_of({"big": rows("big", 8_000), "small": rows("small", 50)}, rule), 1)
    assert found["small"] > 10


@pytest.mark.parametrize("stop", [3, 4])
def test_a_run_resumes_exactly_as_the_limit_lapses(stop):
    sources = {"big": rows("big", 70), "small": Flow(rows("small", 9))}
    whole, first, second = (loader_of(sources, steps=5, workers=1) for _ in range(3))
    start = [batch for _ in range(stop) for _, batch in first] + [next(iter(first))[1]]
    second.load_state_dict(through_json(first.state_dict()))
    rest = [batch for _ in range(6 - stop) for _, batch in second]
    assert start + rest == [batch for _ in range(6) for _, batch in whole]


class Shuffling(Flow):
    def __iter__(self):
        return iter(random.sample(self.rows, len(self.rows)))


class Unseedable(Flow):
    def __iter__(self):
        return iter(random.Random().sample(self.rows, len(self.rows)))


class ByItsWorkersSeed(Flow):
    def __iter__(self):
        return iter(random.Random(get_worker_info().seed).sample(self.rows, len(self.rows)))


class SharedOut(Flow):
    def __iter__(self):
        worker = get_worker_info()
        for row in self.rows[worker.id :: worker.num_workers]:
            yield row | {"name": f"worker {worker.id}"}


@pytest.mark.parametrize("kind", [Flow, Shuffling, Unseedable, ByItsWorkersSeed, SharedOut])
def test_a_stream_that_is_read_in_the_background_gives_each_row_once(kind):
    source = DataLoader(kind(rows("web", 150)), batch_size=None, num_workers=2)
    seen = [
        row for _, batch in loader_of({"web": source}, steps=None, max_epochs=1) for row in batch
    ]
    assert sorted(row for _, row in seen) == list(range(150))
    assert len({name for name, _ in seen}) == (2 if kind is SharedOut else 1)


class Wrapper(Flow):
    def __iter__(self):
        return iter(self.rows)


@pytest.mark.parametrize(
    "wrap",
    [
        Wrapper,
        lambda stream: ChainDataset([stream]),
        lambda stream: DataLoader(stream, batch_size=None, num_workers=2, persistent_workers=True),
    ],
)
def test_a_wrapped_stream_is_shuffled_anew_for_each_pass(wrap):
    stream = datasets.Dataset.from_list(rows("web", 64)).to_iterable_dataset(4).shuffle(seed=0)
    batches = [set(batch) for _, batch in loader_of({"web": wrap(stream)}, steps=8, unit="rows")]
    assert set().union(*batches[:4]) == set().union(*batches[4:]) == set(named(rows("web", 64)))
    assert batches[:4] != batches[4:]
