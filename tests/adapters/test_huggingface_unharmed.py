"""A curriculum neither ends a run that the Trainer would survive, nor shows in its figures."""

import math

import pytest
import torch
import transformers
from datasets import Dataset
from trl import SFTConfig, SFTTrainer

import syllabi as sy
from adapters import huggingface_toys as toys
from adapters.huggingface_toys import LEVELS, evaluating, saving, sequences, trainer
from adapters.listening import Even, Listener, heard, rounds
from syllabi.adapters.huggingface import CurriculumTrainer

GAIN = ("loss", "loss_after")


class CurriculumSFTTrainer(CurriculumTrainer, SFTTrainer): ...


def sft(folder, syllabus, args=(), **options):
    texts = ["ab", "abab", "cdcdc", "cddd", "efefefef", "eeffeeff"]
    data = Dataset.from_dict({"text": texts, "level": [each for each in LEVELS for _ in "12"]})
    defaults = {"max_steps": 4, "bf16": False, "learning_rate": 0.01, "logging_steps": 1}
    defaults |= {"per_device_train_batch_size": 2, "gradient_checkpointing": False}
    return CurriculumSFTTrainer(
        toys.gpt(),
        args=SFTConfig(str(folder), **toys.QUIET | defaults | dict(args)),
        processing_class=toys.TOKENIZER,
        curriculum=sy.Curriculum(LEVELS, syllabus, seed=0),
        **{"train_dataset": data, "eval_dataset": data, "task_of": "level"} | options,
    )


def train_and_skip(run, cause):
    """The steps whose feedback was heard, in a run that warns once and counts the others."""
    with pytest.warns(UserWarning, match="skipped") as caught:
        run.train()
    (warning,) = [str(each.message) for each in caught if "skipped" in str(each.message)]
    assert cause in warning
    steps = [feedback["id"] for feedback in heard(run.curriculum)]
    counts = [line["curriculum/skipped"] for line in run.state.log_history if "loss" in line]
    assert counts[-1] == run.state.global_step - len(steps)
    return steps


@pytest.mark.parametrize(("step", "value"), [(0, math.nan), (2, math.inf)])
def test_one_loss_that_is_not_finite_is_skipped(tmp_path, step, value):
    class Spiking(CurriculumTrainer):
        def compute_loss(self, *args, **kwargs):
            loss = super().compute_loss(*args, **kwargs)
            return loss + value if self.state.global_step == step else loss

    run = trainer(tmp_path, Listener(GAIN), kind=Spiking, args={"logging_steps": 1})
    assert train_and_skip(run, f"loss={value}") == [n for n in range(6) if n != step]


@pytest.mark.parametrize("host", [trainer, sft])
def test_a_step_whose_labels_are_all_masked_is_skipped(tmp_path, host):
    data = sequences().map(
        lambda row: {"labels": [-100] * len(row["labels"])} if row["level"] == "easy" else {}
    )
    args = {"max_steps": 8, "logging_steps": 1}
    if host is sft:
        args["dataset_kwargs"] = {"skip_prepare_dataset": True}
    run = host(tmp_path, Even(GAIN), args=args, train_dataset=data, eval_dataset=None)
    draws = sy.Curriculum(LEVELS, Even(), seed=0)
    tasks = [draws.sample().task for _ in range(8)]
    assert tasks[0] == "easy" and len(set(tasks)) > 1
    assert train_and_skip(run, "loss=nan") == [n for n in range(8) if tasks[n] != "easy"]
    assert toys.weights(run.model).isfinite().all()


def test_a_run_of_nothing_but_masked_labels_is_an_error(tmp_path):
    data = sequences().map(lambda row: {"labels": [-100] * len(row["labels"])})
    with pytest.warns(UserWarning), pytest.raises(sy.InputError, match="labels masked"):
        trainer(tmp_path, Listener(GAIN), train_dataset=data).train()


@pytest.mark.parametrize("optim", ["adamw_torch", "adamw_torch_fused"])
@pytest.mark.parametrize("needs", [("grad_norm",), GAIN])
def test_a_step_that_overflows_in_float16_is_skipped(tmp_path, optim, needs):
    args = {"fp16": True, "optim": optim, "logging_steps": 1, "max_steps": 4}
    run = trainer(tmp_path, Listener(needs), args=args)
    # Accelerate does this only on a GPU.
    run.accelerator.native_amp = True
    run.accelerator.scaler = torch.amp.GradScaler("cpu", init_scale=256)
    run.model.lm_head.weight.register_hook(
        lambda gradient: gradient * (math.inf if run.state.global_step == 1 else 1)
    )
    assert train_and_skip(run, "overflowed") == [0, 2, 3]
    assert all(feedback.get("grad_norm", 0) < 20 for feedback in heard(run.curriculum))


@pytest.mark.parametrize("value", [math.nan, None])
def test_a_round_of_validation_with_no_score_is_skipped(tmp_path, value):
    run = trainer(
        tmp_path,
        sy.Naive(until=sy.AtLeast("score", 1)),
        args=evaluating(max_steps=4),
        eval_dataset=sequences(1),
        compute_metrics=lambda found: {"score": value if run.state.global_step == 2 else 1},
    )
    with pytest.warns(UserWarning, match="skipped validation"):
        run.train()
    assert run.curriculum.stage.rung == 1


def test_the_gain_of_a_classifier_in_pure_bfloat16_is_resolved(tmp_path):
    config = toys.gpt().config
    model = transformers.GPT2ForSequenceClassification(config).bfloat16()
    data = sequences().map(lambda row: {"labels": row["input_ids"][0] % 2})
    collate = transformers.DataCollatorWithPadding(toys.TOKENIZER)
    args = {"max_steps": 20, "learning_rate": 2e-5}
    run = trainer(
        tmp_path, Even(GAIN), model=model, train_dataset=data, data_collator=collate, args=args
    )
    run.train()
    gains = [feedback["loss"] - feedback["loss_after"] for feedback in heard(run.curriculum)]
    assert len(gains) == 20 and gains.count(0) <= 2 and sum(gains) > 0


def test_a_loss_that_is_already_in_single_precision_costs_no_further_pass(tmp_path):
    run, passes = trainer(tmp_path, Even(GAIN), model=toys.gpt().bfloat16()), []
    run.model.register_forward_hook(lambda *_: passes.append(torch.is_grad_enabled()))
    run.train()
    assert passes.count(True) == 12 and passes.count(False) == 12 + 4  # two checks at the start


class Events(transformers.TrainerCallback):
    def __init__(self):
        self.seen = []

    def on_evaluate(self, args, state, control, **kwargs):
        self.seen.append(("evaluate", state.global_step))

    def on_prediction_step(self, args, state, control, **kwargs):
        self.seen.append(("predict", state.global_step))

    def on_log(self, args, state, control, **kwargs):
        self.seen.append(("log", state.global_step))


def test_sft_trainers_figures_callbacks_and_best_checkpoint_do_not_show_our_passes(tmp_path):
    def train(name, syllabus):
        best = {"load_best_model_at_end": True, "metric_for_best_model": "mean_token_accuracy"}
        callbacks = [Events(), transformers.EarlyStoppingCallback(2, 0.9)]
        args = evaluating(1, max_steps=6) | saving(1) | best
        run = sft(tmp_path / name, syllabus, args=args, callbacks=callbacks)
        run.train()
        return run, callbacks[0].seen

    plain, plain_events = train("plain", Even())
    needs = (*GAIN, "probe_loss", "probe_loss_after")
    ours, our_events = train("ours", Even(needs, ("loss", "mean_token_accuracy")))
    assert our_events == plain_events
    assert ours.state.global_step == 3  # stopped early
    assert ours.state.best_metric == plain.state.best_metric
    assert ours.state.best_global_step == plain.state.best_global_step
    assert torch.equal(toys.weights(ours.model), toys.weights(plain.model))
    for theirs, mine in zip(plain.state.log_history, ours.state.log_history, strict=True):
        names = [name for name in theirs if not name.endswith(("runtime", "per_second"))]
        assert [mine[name] for name in names] == [theirs[name] for name in names]
    last = ours.state.log_history[-2]
    assert [score["mean_token_accuracy"] for score in rounds(ours.curriculum)[-1]] == [
        last[f"eval_{task}_mean_token_accuracy"] for task in LEVELS
    ]


def test_early_stopping_can_watch_one_task(tmp_path):
    args = evaluating(1, load_best_model_at_end=True, metric_for_best_model="hard_loss") | saving(1)
    stopping = transformers.EarlyStoppingCallback(1, 99)
    options = {"eval_dataset": sequences(1), "callbacks": [stopping]}
    run = trainer(tmp_path, Even((), ("loss",)), args=args, **options)
    run.train()
    assert run.state.global_step == 2
