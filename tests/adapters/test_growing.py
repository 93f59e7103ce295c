"""`grow=` in each host: the same batches as `Grow` alone, rows' losses, and exact resume."""

import json

import lightning
import pytest
import torch
from datasets import Dataset
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset
from transformers import (
    EarlyStoppingCallback,
    Trainer,
    TrainingArguments,
    ViTConfig,
    ViTForImageClassification,
)
from trl import SFTConfig, SFTTrainer

import syllabi as sy
from adapters import huggingface_toys as toys
from adapters.lightning_helpers import new_trainer
from adapters.listening import Even, Weigher, heard, losses_heard
from syllabi.adapters.dataloader import CurriculumLoader
from syllabi.adapters.huggingface import CurriculumTrainer
from syllabi.adapters.lightning import CurriculumCallback, LightningLoader

TEXT = torch.randint(90, (24, 129), generator=torch.Generator().manual_seed(0))
PAIRS = TensorDataset(TEXT[:, :-1], TEXT[:, 1:])
LENGTHS = [16, 128, 16, 32, *[128] * 6]  # of ten steps


class CurriculumSFTTrainer(CurriculumTrainer, SFTTrainer): ...


class Bigram(lightning.LightningModule):
    """A token's loss does not depend on its context, so a row's is the same at any size."""

    def __init__(self, rate=0.1, reduction="mean"):
        super().__init__()
        torch.manual_seed(0)
        self.table, self.rate, self.reduction = torch.nn.Embedding(90, 90), rate, reduction
        self.lengths, self.evaluated = [], set()

    def losses(self, x, y):
        return cross_entropy(self.table(x).transpose(1, 2), y, reduction="none").mean(1)

    def training_step(self, batch, index):
        x, y = batch
        self.lengths.append(x.shape[1])
        if self.reduction == "none":
            return self.losses(x, y)
        return cross_entropy(self.table(x).flatten(0, 1), y.flatten())

    def validation_step(self, batch, index):
        self.evaluated.add(batch[0].shape[1])
        self.log("val", 1.0)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), self.rate)


@pytest.mark.parametrize("way", ["weighted_loss", "observing"])
def test_in_a_loop_a_row_s_loss_and_weight_are_those_of_its_pieces(way):
    def train(grow):
        model, selection = Bigram(), sy.Selection(24, Weigher(), seed=0)
        loader = CurriculumLoader(PAIRS, selection, batch_size=4, steps=10, grow=grow)
        optimiser = model.configure_optimizers()
        for pick, batch in loader:
            if way == "observing":
                with loader.observing(pick):
                    loss = model.training_step(batch, 0)
            else:
                loss = loader.weighted_loss(pick, model.losses(*batch))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        return model, torch.tensor(losses_heard(selection))

    (whole, wanted), (grown, found) = train(None), train("length")
    torch.testing.assert_close(found, wanted)
    torch.testing.assert_close(grown.table.weight, whole.table.weight)


def test_a_loader_grows_a_mixture_and_resumes_exactly():
    def new():
        sources = {
            "a": list(zip(*PAIRS[:12], strict=True)),
            "b": list(zip(*PAIRS[12:], strict=True)),
        }
        mixture = sy.Mixture(sources, Even(("loss",)), seed=0)
        return CurriculumLoader(mixture, batch_size=4, steps=10, grow="length")

    def train(loader, until=None):
        found = []
        for draw, batch in loader:
            loader.observe(draw, loss=Bigram().losses(*batch))
            found.append(batch[0].tolist())
            if len(found) == until:
                break
        return found

    whole, first, second = new(), new(), new()
    wanted, found = train(whole), train(first, 4)
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert found + train(second) == wanted and [len(x[0]) for x in wanted] == LENGTHS
    assert heard(second.curriculum) == heard(whole.curriculum) != []


def test_a_loader_that_does_not_know_its_end_says_so():
    with pytest.raises(sy.InputError, match="Give it steps="):
        CurriculumLoader(PAIRS, batch_size=4, grow="length")


@pytest.mark.parametrize("where", ["callback", "loader"])
@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_lightning_cuts_each_step_s_micro_batches_and_finds_the_rows(where, reduction):
    def train(grow):
        model, selection = Bigram(reduction=reduction), sy.Selection(24, Weigher(), seed=0)
        loader = LightningLoader(
            PAIRS, selection, batch_size=2, grow=grow if where == "loader" else None
        )
        callback = CurriculumCallback(grow=grow if where == "callback" else None)
        new_trainer([callback], max_steps=10, max_epochs=-1, accumulate_grad_batches=2).fit(
            model, loader
        )
        return model, torch.tensor(losses_heard(selection))

    (whole, wanted), (grown, found) = train(None), train("length")
    assert grown.lengths[::2] == grown.lengths[1::2] == LENGTHS
    torch.testing.assert_close(found, wanted)
    torch.testing.assert_close(grown.table.weight, whole.table.weight)


def test_lightning_grows_a_plain_loader_and_neither_shrinks_validation_nor_stops_early(tmp_path):
    def train(resume=None):
        model, grow = Bigram(), sy.Grow("length", syllabus=sy.Auto("loss", "lower"))
        saver = ModelCheckpoint(tmp_path, "{epoch}", save_top_k=-1, enable_version_counter=False)
        callbacks = [CurriculumCallback(grow=grow), EarlyStopping("val", patience=2), saver]
        trainer = new_trainer(callbacks, max_epochs=10)
        trainer.fit(model, DataLoader(PAIRS, 6), DataLoader(PAIRS, 24), ckpt_path=resume)
        return model, grow

    (whole, first), (resumed, second) = train(), train(tmp_path / "epoch=3.ckpt")
    assert len(whole.lengths) == 40 and min(whole.lengths) == 16 and whole.evaluated == {128}
    assert resumed.lengths == whole.lengths[16:] and first.state_dict() == second.state_dict()


def text_trainer(folder, kind=CurriculumTrainer, args=(), **options):
    settings = {"max_steps": 10, "per_device_train_batch_size": 2, "save_strategy": "no"}
    settings |= {"gradient_accumulation_steps": 2, "learning_rate": 0.01} | dict(args)
    rows = [{"input_ids": x, "labels": x} for x in TEXT[:, :-1]]
    options = {"train_dataset": rows, "eval_dataset": rows[:2]} | options
    model = toys.gpt()
    model.loss_type = "ForCausalLM"  # as in models whose class is named so
    return watched(kind(model, TrainingArguments(folder, **toys.QUIET | settings), **options))


def watched(trainer):
    trainer.seen = {True: [], False: []}
    trainer.model.register_forward_pre_hook(
        lambda module, _, inputs: trainer.seen[module.training].append(inputs), with_kwargs=True
    )
    return trainer


def test_the_trainer_keeps_the_host_s_own_rows_and_counts_the_labels_after_the_cut(tmp_path):
    grown = text_trainer(tmp_path, grow="length")
    grown.train()
    assert [x["input_ids"].shape[1] for x in grown.seen[True][::2]] == LENGTHS
    counts = [x["num_items_in_batch"] for x in grown.seen[True][::2]]
    assert counts == [4 * 128 // length * (length - 1) for length in LENGTHS]
    plain = text_trainer(tmp_path, Trainer)
    plain.train()
    for cut, whole in zip(grown.seen[True], plain.seen[True], strict=True):
        assert torch.equal(cut["input_ids"].flatten(), whole["input_ids"].flatten())


@pytest.mark.parametrize("selects", [False, True])
def test_the_trainer_resumes_exactly_and_neither_shrinks_evaluation_nor_stops_early(
    tmp_path, selects
):
    def train(resume=None):
        args = toys.evaluating(1, metric_for_best_model="loss", greater_is_better=True)
        args |= toys.saving(4) | {
            "logging_steps": 1,
            "restore_callback_states_from_checkpoint": True,
        }
        grow = sy.Grow("length", syllabus=Even(("loss",)))
        options = {"curriculum": Weigher() if selects else None, "grow": grow}
        stopper = EarlyStoppingCallback(3, early_stopping_threshold=9)
        trainer = text_trainer(tmp_path, args=args, callbacks=[stopper], **options)
        trainer.train(resume)
        return trainer

    whole, resumed = train(), train(str(tmp_path / "checkpoint-4"))
    assert whole.state.global_step == 10
    assert {x["input_ids"].shape[1] for x in whole.seen[False]} == {128}
    assert torch.equal(toys.weights(whole.model), toys.weights(resumed.model))
    assert whole.grow.state_dict() == resumed.grow.state_dict()
    logged = [line for line in whole.state.log_history if "grow/size" in line]
    losses = [each["loss"] for each in heard(whole.grow.curriculum)]
    assert losses == pytest.approx([line["loss"] for line in logged[:8]], rel=1e-3)


def test_a_rule_s_extra_passes_see_the_batch_at_its_step_s_size(tmp_path):
    curriculum = sy.Curriculum(sy.Tasks.ordered([0, 1]), Even(("loss", "loss_after")), seed=0)
    options = {"curriculum": curriculum, "task_of": [0, 1] * 12, "grow": "length"}
    text_trainer(tmp_path, args={"learning_rate": 0.0}, **options).train()
    assert [each["loss_after"] for each in heard(curriculum)] == pytest.approx(
        [each["loss"] for each in heard(curriculum)], rel=1e-5
    )


def sft(folder, data, curriculum=None, **settings):
    settings |= {"max_steps": 10, "per_device_train_batch_size": 2, "bf16": False}
    settings |= {"max_length": 128, "save_strategy": "no", "gradient_checkpointing": False}
    args = SFTConfig(str(folder), **toys.QUIET | settings)
    options = {"train_dataset": data, "processing_class": toys.tokenizer(), "grow": "length"}
    return watched(CurriculumSFTTrainer(toys.gpt(), args, curriculum=curriculum, **options))


def texts(*words):
    return Dataset.from_list([{"text": words[n % len(words)] * (9 + n % 20)} for n in range(40)])


@pytest.mark.parametrize(
    "packing", [{}, {"packing": True}, {"packing": True, "packing_strategy": "wrapped"}]
)
def test_sft_is_grown_packed_or_not(tmp_path, packing):
    trainer = sft(tmp_path, texts("abcd", "wxyz"), **packing)
    trainer.train()
    first, last = trainer.seen[True][0], trainer.seen[True][-1]
    assert first["input_ids"].shape[1] < 30 and last["input_ids"].shape[1] > 40
    if "position_ids" in first:
        positions = first["position_ids"]
        assert not positions[:, 0].any()
        assert ((positions.diff() == 1) | (positions[:, 1:] == 0)).all()
        assert torch.equal(
            first["cu_seq_lens_q"][:-1].long(), (positions.flatten() == 0).nonzero()[:, 0]
        )
    assert toys.weights(trainer.model).isfinite().all()


def test_each_source_of_a_packed_mixture_gets_the_loss_of_its_own_pieces(tmp_path):
    mixture = sy.Mixture({"a": texts("aaaa"), "b": texts("wxyz")}, Even(("loss",)), seed=0)
    trainer = sft(tmp_path, mixture, packing=True, learning_rate=0.0)
    head = trainer.model.transformer.ln_f  # so that it predicts "a" whatever it reads
    head.weight.data.zero_()
    head.bias.data = 2_000 * trainer.model.lm_head.weight.data[10]
    trainer.train()
    losses = {
        task: [x["loss"] for x in heard(trainer.curriculum) if x["task"] == task] for task in (0, 1)
    }
    assert len(losses[0]) > 5 and max(losses[0]) < 0.2 * min(losses[1])


def test_sft_on_prompts_with_answers_is_refused(tmp_path):
    rows = Dataset.from_list([{"prompt": "what is it? " * 4, "completion": "that " * 9}] * 4)
    with pytest.raises(sy.InputError, match=r"prompts.*AutoSelect"):
        sft(tmp_path, rows).train()


def test_a_vision_transformer_has_its_positions_interpolated(tmp_path):
    config = ViTConfig(
        hidden_size=8,
        num_hidden_layers=1,
        num_attention_heads=1,
        intermediate_size=8,
        image_size=64,
        patch_size=8,
    )
    rows = [{"pixel_values": torch.rand(3, 64, 64), "labels": n % 2} for n in range(4)]
    args = TrainingArguments(tmp_path, max_steps=10, save_strategy="no", **toys.QUIET)
    model = ViTForImageClassification(config)
    trainer = watched(CurriculumTrainer(model, args, train_dataset=rows, grow="resolution"))
    trainer.train()
    assert [x["pixel_values"].shape[-1] for x in trainer.seen[True]][:5] == [56, 64, 56, 56, 64]


def test_a_model_that_takes_one_size_is_refused_at_the_first_step():
    class Flat(Bigram):
        def training_step(self, batch, index):
            return (batch[0].flatten(1) @ self.table.weight.flatten()[: 64 * 64]).sum()

    trainer, images = (
        new_trainer([CurriculumCallback(grow="resolution")], max_epochs=5),
        torch.rand(4, 1, 64, 64),
    )
    with pytest.raises(sy.InputError, match="takes only one size"):
        trainer.fit(Flat(), DataLoader(TensorDataset(images), 2))
    assert trainer.global_step == 0


def test_a_syllabus_that_needs_more_than_the_loss_is_refused(tmp_path):
    with pytest.raises(sy.InputError, match=r"'loss_after'.*your own loop"):
        text_trainer(tmp_path, grow=sy.Grow("length", syllabus=sy.PredictionGain()))
