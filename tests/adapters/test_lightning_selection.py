"""A Selection in Lightning: each row's loss is found, and its weight applied."""

import csv

import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from torch.nn import functional

import syllabi as sy
from adapters.lightning_helpers import Tagger, Tiny, select, validation_loaders
from adapters.listening import Weigher, example, losses_heard, suspects_found
from adapters.loader_helpers import SCORING
from syllabi.adapters.lightning import CurriculumCallback
from syllabi.adapters.recording import Recorder
from syllabi.runlog.records import read_runs

pytestmark = pytest.mark.filterwarnings("ignore:::lightning", "ignore:.*LeafSpec")

CLASS_WEIGHTS = torch.tensor([1.0, 2, 3])


def flattened(logits, labels, **options):
    return functional.cross_entropy(logits.view(-1, 3), labels.view(-1), **options)


def by_token(logits, labels, **options):
    return functional.cross_entropy(logits.transpose(1, 2), labels, reduction="none", **options)


def time_first(logits, labels):
    return flattened(logits.transpose(0, 1).contiguous(), labels.T.contiguous())


def squares(logits, labels):
    return logits.square().mean((1, 2))


def tokens(labels):
    return (labels != -100).sum(1)


# What training_step returns, and each row's part of that loss.
CASES = {
    "flattened": (flattened, lambda x, y: by_token(x, y).sum(1) / tokens(y).sum()),
    "time first": (time_first, lambda x, y: by_token(x, y).sum(1) / tokens(y).sum()),
    "summed": (
        lambda x, y: {"loss": flattened(x, y, reduction="sum"), "cost": 2},
        lambda x, y: by_token(x, y).sum(1),
    ),
    "classes with weights": (
        lambda x, y: torch.nn.CrossEntropyLoss(CLASS_WEIGHTS)(x[:, 0], y[:, 0]),
        lambda x, y: by_token(x, y, weight=CLASS_WEIGHTS)[:, 0] / CLASS_WEIGHTS[y[:, 0]].sum(),
    ),
    "two terms": (
        lambda x, y: flattened(x, y) + functional.mse_loss(x, 0 * x.detach()) / 2,
        lambda x, y: by_token(x, y).sum(1) / tokens(y).sum() + squares(x, y) / 8,
    ),
    "by row, by hand": (squares, lambda x, y: squares(x, y) / 4),
    "by row, from a function": (
        lambda x, y: {"loss": by_token(x, y).sum(1)},
        lambda x, y: by_token(x, y).sum(1) / 4,
    ),
}


@pytest.mark.parametrize("spread", [0, 1])
@pytest.mark.parametrize("case", CASES)
def test_the_gradient_is_that_of_the_weighted_rows(case, spread):
    loss_of, parts_of = CASES[case]
    trained = select(Weigher(spread), Tagger(loss_of), accumulate_grad_batches=2, max_steps=2)
    by_hand, bare = Tagger(loss_of), sy.Selection(90, Weigher(spread))
    optimiser = by_hand.configure_optimizers()
    for pick in (bare.sample(8), bare.sample(8)):
        parts = torch.cat([parts_of(*by_hand(rows)) for rows in torch.tensor(pick.rows).chunk(2)])
        optimiser.zero_grad()
        (parts * torch.tensor(pick.weights) / 2).sum().backward()
        optimiser.step()
    torch.testing.assert_close(trained.state_dict(), by_hand.state_dict())


def test_each_row_is_told_its_mean_loss_even_under_manual_optimisation():
    class Manual(Tagger):
        automatic_optimization = False

        def training_step(self, batch, batch_idx):
            with torch.no_grad():
                functional.mse_loss(batch[0].float(), batch[0] * 0.0)  # only to be logged
            self.manual_backward(super().training_step(batch, batch_idx))

    module = select(Weigher(), Manual(flattened), max_epochs=2, loader={"num_workers": 1})
    logits, labels = module(torch.arange(90))
    expected = by_token(logits, labels).sum(1) / tokens(labels)
    torch.testing.assert_close(torch.tensor(losses_heard(module.curriculum)), expected.detach())


@pytest.mark.parametrize(
    ("selector", "workers"), [(Weigher(), 0), (Weigher(), 1), (sy.SelectiveBackprop(), 0)]
)
def test_a_resumed_run_picks_the_same_rows(tmp_path, selector, workers):
    def train(**options):
        module = Tagger(flattened, dropout=0.3)
        callback = CurriculumCallback(lambda module, batch: flattened(*module(batch[0])))
        options |= {"max_epochs": 3, "accumulate_grad_batches": 2, "callback": callback}
        return select(selector, module, loader={"num_workers": workers}, **options)

    saving = ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, every_n_train_steps=14)
    whole, resumed = train(callbacks=[saving]), train(resume=tmp_path / "step=14.ckpt")
    assert resumed.seen == whole.seen[28:] != []
    assert resumed.curriculum.state_dict() == whole.curriculum.state_dict()
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)
    assert (whole.curriculum.rows_scored > 0) == selector.scores


def test_figures_reach_the_logger_and_the_run_is_recorded(tmp_path):
    class Validated(Tagger):
        def training_step(self, batch, batch_idx):
            return super().training_step(batch, batch_idx) if batch_idx else None

        def validation_step(self, batch, batch_idx, dataloader_idx=0):
            return {"error": batch[0].float().mean()}

    logger, record = CSVLogger(tmp_path), Recorder(tmp_path / "record", scoring=SCORING)
    options = {"logger": logger, "validation": validation_loaders, "loader": {"record": record}}
    with pytest.warns(UserWarning, match="skipped training"):
        module = select(Weigher(), Validated(flattened), max_epochs=2, **options)
    with open(f"{logger.log_dir}/metrics.csv") as file:
        *_, last = csv.DictReader(file)
    assert float(last["curriculum/share_of_rows"]) == module.curriculum.share < 1
    assert float(last["curriculum/skipped"]) == 2
    (run,) = read_runs(tmp_path / "record")
    assert run.curves["multi"].tolist() == [np.mean(range(12))] * 2


@pytest.mark.parametrize(
    "loss_of", [lambda x, y: x.square().mean(), lambda x, y: flattened(x, y) + x.square().mean()]
)
def test_a_loss_that_cannot_be_traced_to_rows_is_refused_unless_none_is_needed(loss_of):
    module = Tagger(loss_of)
    with pytest.raises(sy.InputError, match="Return one loss a row"):
        select(Weigher(), module)
    assert module.global_step == 0 and "training_step" not in vars(module.trainer.strategy)
    assert select(sy.Shuffle(), Tagger(loss_of)).global_step == 16


def test_a_selector_that_scores_candidates_asks_for_loss_of():
    with pytest.raises(sy.InputError, match=r"looks at candidates.*loss_of="):
        select(sy.SelectiveBackprop(), Tiny())


@pytest.mark.slow
@pytest.mark.parametrize("case", ["flattened", "two terms"])
def test_a_compiled_module_trains_to_the_same_weights(case):
    torch.compiler.reset()
    plain, compiled = Tagger(CASES[case][0]), Tagger(CASES[case][0])
    select(Weigher(), plain)
    select(Weigher(), torch.compile(compiled, backend="aot_eager"))
    torch.testing.assert_close(compiled.state_dict(), plain.state_dict())


def test_the_example_finds_the_wrong_labels(capsys):
    example("lightning_selection").main()
    wrong, suspects = suspects_found(capsys.readouterr().out)
    assert wrong >= 50 and wrong >= 0.8 * suspects
