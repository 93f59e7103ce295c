"""What reaches the model and the syllabus in Hugging Face's Trainer."""

import copy

import numpy as np
import pytest
import torch
from datasets import Dataset

import syllabi as sy
from adapters import huggingface_toys as toys
from adapters.huggingface_toys import LEVELS, evaluating, levels_of, sequences, steps_of, trainer
from adapters.listening import Listener, example, from_catalogue, heard, rounds
from syllabi.adapters.huggingface import CurriculumTrainer
from syllabi.adapters.recording import Recorder
from syllabi.adapters.splits import by_label
from syllabi.runlog.records import read_runs
from syllabi.syllabuses.catalogue import SYLLABUSES

EVERYTHING = ("loss", "loss_after", "grad_norm", "probe_loss", "probe_loss_after")
EVERYTHING += ("weight_norm", "weight_norm_after")


@pytest.mark.parametrize("as_list", [False, True])
def test_every_row_of_a_step_comes_from_its_draw(tmp_path, as_list):
    data = sequences().to_list() if as_list else sequences()
    run = trainer(tmp_path, Listener(("loss",)), train_dataset=data, args={"max_steps": 20})
    run.train()
    steps = steps_of(run.seen)
    assert [levels_of(rows) for rows in steps] == [{f["task"]} for f in heard(run.curriculum)]
    easy = [row for rows in steps for row in rows if row < 10]
    assert sorted(easy[:10]) == list(range(10))


@pytest.mark.parametrize("kwargs_taken", [True, False])
def test_feedback_matches_the_same_step_done_by_hand(tmp_path, kwargs_taken):
    model = toys.gpt(dropout=0)
    before = copy.deepcopy(model)
    args = {"max_steps": 1, "max_grad_norm": 0.01}
    run = trainer(tmp_path, Listener(EVERYTHING), model=model, args=args)
    run.model_accepts_loss_kwargs = kwargs_taken
    run.train()
    seen = list(run.seen)

    def step_loss(model):
        batches = steps_of(seen) if kwargs_taken else seen
        return sum(toys.loss_on(model, rows) for rows in batches) / len(batches)

    (feedback,) = heard(run.curriculum)
    loss = step_loss(before)
    gradient = torch.cat([g.ravel() for g in torch.autograd.grad(loss, list(before.parameters()))])
    assert feedback["loss"] == pytest.approx(loss.item(), rel=1e-5)
    assert feedback["loss_after"] == pytest.approx(step_loss(model).item(), rel=1e-5)
    assert feedback["grad_norm"] == pytest.approx(gradient.norm().item(), rel=1e-4)
    assert feedback["weight_norm"] == pytest.approx(toys.weights(before).norm().item())
    assert feedback["weight_norm_after"] == pytest.approx(toys.weights(model).norm().item())
    widths = [max(len(sequences()[row]["input_ids"]) for row in rows) for rows in seen]
    assert feedback["cost"] == 2 * sum(widths)


@pytest.mark.parametrize("dropout", ["matched", "off"])
def test_with_no_learning_there_is_no_gain_despite_dropout(tmp_path, dropout):
    args = evaluating(learning_rate=0.0, eval_on_start=True)
    options = {"eval_dataset": sequences(2), "dropout": dropout, "model": toys.gpt(dropout=0.5)}
    run = trainer(tmp_path, Listener(EVERYTHING), args=args, **options)
    run.train()
    assert len(heard(run.curriculum)) == 6
    for feedback in heard(run.curriculum):
        assert feedback["loss_after"] == pytest.approx(feedback["loss"], abs=1e-6)
        assert feedback["probe_loss_after"] == feedback["probe_loss"] != feedback["loss"]


def test_extra_passes_leave_training_as_it_was(tmp_path):
    data, only = sequences().select(range(10)), sy.Tasks.ordered(["easy"])
    plain, measured = (
        trainer(tmp_path, Listener(needs), tasks=only, train_dataset=data)
        for needs in [(), EVERYTHING]
    )
    for run in (plain, measured):
        torch.manual_seed(0)
        run.train()
    assert torch.equal(toys.weights(plain.model), toys.weights(measured.model))


@pytest.mark.parametrize("form", ["column", "list", "dict", "persistent workers"])
def test_each_task_is_validated_on_its_own_rows(tmp_path, form):
    held_out, args = sequences(), evaluating(max_steps=2, per_device_eval_batch_size=10)
    options = {"eval_dataset": held_out}
    if form == "list":
        options = {"eval_dataset": held_out.to_list(), "eval_task_of": list(held_out["level"])}
    elif form == "dict":
        parts = [held_out.select(range(start, start + 10)) for start in (0, 10, 20)]
        options = {"eval_dataset": dict(zip(LEVELS, parts, strict=True))}
    elif form == "persistent workers":
        args |= {"dataloader_num_workers": 1, "dataloader_persistent_workers": True}
    logs = toys.Logs()
    run = trainer(tmp_path, Listener((), ("loss",)), args=args, callbacks=[logs], **options)
    run.train()
    expected = [toys.loss_on(run.model.eval(), range(at, at + 10)).item() for at in (0, 10, 20)]
    (scores,) = rounds(run.curriculum)
    assert [score["loss"] for score in scores] == pytest.approx(expected)
    assert logs.values("eval_hard_loss") == pytest.approx(expected[-1:])
    assert len(logs.values("eval_loss")) == (form != "dict")
    run.evaluate()
    assert len(rounds(run.curriculum)) == 1
    # Left to the garbage collector, each of the host's persistent workers takes 5 s to end.
    run.accelerator.free_memory()
    vars(run).pop("_eval_dataloaders", None)


def test_a_split_serves_training_and_validation_whatever_its_labels(tmp_path):
    data = sequences().add_column("tier", np.arange(30) // 10)
    split = by_label(data, "tier", order=[0, 1, 2])
    options = {"tasks": split.tasks, "task_of": split.task_of, "eval_dataset": split.divide(data)}
    syllabus = sy.Naive(until=sy.AtMost("loss", 99))
    run = trainer(
        tmp_path, syllabus, args=evaluating(1, max_steps=3), train_dataset=data, **options
    )
    run.train()
    assert [levels_of(rows) for rows in steps_of(run.seen)] == [{0}, {1}, {2}]


def test_a_passed_gate_moves_the_next_step_on_and_the_logger_is_told(tmp_path):
    logs = toys.Logs()
    run = trainer(
        tmp_path,
        sy.Naive(until=sy.AtLeast("rows", 2)),
        args=evaluating(logging_steps=2),
        eval_dataset=sequences(2),
        compute_metrics=lambda found: {"rows": len(found.label_ids)},
        callbacks=[logs],
    )
    run.train()
    assert [levels_of(rows) for rows in steps_of(run.seen)] == [{0}, {0}, {1}, {1}, {2}, {2}]
    assert logs.values("curriculum/rung") == [0, 1, 2]
    assert logs.values("curriculum/prob/medium") == [0, 1, 0]
    assert logs.values("eval_hard_rows") == []  # the last rung has no gate


def test_a_gate_that_is_not_met_holds_and_says_why(tmp_path):
    syllabus = sy.Naive(until=sy.AtMost("loss", 0.01))
    run = trainer(tmp_path, syllabus, args=evaluating(), eval_dataset=sequences(2))
    run.train()
    assert levels_of(np.ravel(run.seen)) == {0}
    last = [line["eval_easy_loss"] for line in run.state.log_history if "eval_easy_loss" in line]
    assert f"loss at most 0.01 (last score {last[-1]:g})" in run.curriculum.explain()


@pytest.mark.slow
@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_persistent_workers_follow_a_promotion_after_the_batches_they_hold(tmp_path, context):
    args = {
        "max_steps": 8,
        "dataloader_num_workers": 1,
        "dataloader_prefetch_factor": 4,
        "dataloader_persistent_workers": True,
        "dataloader_multiprocessing_context": context,
        "remove_unused_columns": False,
    }
    # Plain tensors spare a spawned worker from importing transformers.
    rows = [dict.fromkeys(["input_ids", "labels"], torch.full([3], row)) for row in range(30)]
    run = trainer(
        tmp_path,
        sy.Naive(until=sy.Running(sy.AtMost("loss", 99), window=4)),
        args=args,
        train_dataset=rows,
        task_of=list(sequences()["level"]),
        data_collator=torch.utils.data.default_collate,
    )
    run.train()
    assert [levels_of(rows) for rows in steps_of(run.seen)] == [{0}] * 6 + [{1}] * 2


def test_an_epoch_has_as_many_rows_as_the_dataset(tmp_path):
    args = {"max_steps": -1, "num_train_epochs": 2, "eval_strategy": "epoch"}
    syllabus = sy.Naive(until=sy.AtMost("loss", 99))
    run = trainer(tmp_path, syllabus, args=args, eval_dataset=sequences(2))
    run.train()
    assert [levels_of(rows) for rows in steps_of(run.seen)] == [{0}] * 8 + [{1}] * 8


def test_a_task_with_two_rows_fills_a_batch_and_mixed_steps_span_the_tasks(tmp_path):
    run = trainer(tmp_path, sy.TargetOnly(), train_dataset=sequences(2))
    run.train()
    assert [sorted(rows) for rows in steps_of(run.seen)] == [[4, 4, 5, 5]] * 6
    run = trainer(tmp_path, sy.Uniform(), mixed=True)
    run.train()
    assert [levels_of(rows) for rows in steps_of(run.seen)] == [{0, 1, 2}] * 6


def test_the_record_charges_extra_passes_and_gate_checks(tmp_path):
    run = trainer(
        tmp_path,
        Listener(("loss", "loss_after"), ("loss",)),
        args=evaluating(3, per_device_eval_batch_size=1),
        eval_dataset=sequences(2),
        record=Recorder(tmp_path, scoring=sy.Scoring("loss", "lower")),
    )
    run.train()
    (record,) = read_runs(tmp_path)
    trained = sum(feedback["cost"] for feedback in heard(run.curriculum))
    checked = 2 * sum(map(len, sequences(2)["input_ids"]))
    assert record.ending.compute == pytest.approx(trained + (trained + checked) / 3)
    assert record.curves["target"].tolist() == [each[-1]["loss"] for each in rounds(run.curriculum)]


@pytest.mark.parametrize("name", SYLLABUSES)
def test_every_syllabus_trains_or_is_refused_at_once(tmp_path, name):
    syllabus = from_catalogue(name, LEVELS, sy.Scoring("loss", "lower", gate=99))
    options = {"args": evaluating(1, max_steps=3), "eval_dataset": sequences(1)}
    if "success" in syllabus.needs.training:
        with pytest.raises(sy.InputError, match=r"needs 'success'.*such as PredictionGain"):
            trainer(tmp_path, syllabus, **options)
        return
    run = trainer(tmp_path, syllabus, **options)
    run.train()
    assert len(run.seen) == 6
    assert run.curriculum.state_dict()["unheard"] == run.curriculum.state_dict()["open"] == []


def test_it_combines_with_seq2seq_trainer(tmp_path):
    from transformers import Seq2SeqTrainer, Seq2SeqTrainingArguments, T5Config
    from transformers import T5ForConditionalGeneration as T5

    class Combined(CurriculumTrainer, Seq2SeqTrainer): ...

    config = T5Config(vocab_size=102, d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2)
    config.decoder_start_token_id = 0
    args = evaluating(max_steps=2, predict_with_generate=True, generation_max_length=5)
    curriculum = sy.Curriculum(LEVELS, Listener(("loss", "loss_after"), ("rows",)))
    Combined(
        T5(config),
        Seq2SeqTrainingArguments(str(tmp_path), **toys.QUIET, **args),
        data_collator=toys.collate,
        train_dataset=sequences(),
        eval_dataset=sequences(2),
        compute_metrics=lambda found: {"rows": len(found.predictions)},
        curriculum=curriculum,
        task_of="level",
    ).train()
    assert len(heard(curriculum)) == 2
    assert rounds(curriculum) == [[{"rows": 2}] * 3]


def test_it_combines_with_sft_trainer_but_not_with_packing(tmp_path):
    from trl import SFTConfig, SFTTrainer

    class Combined(CurriculumTrainer, SFTTrainer): ...

    texts = Dataset.from_dict({"text": ["a", "bb", "ccc"], "level": list(LEVELS)})

    def build(**args):
        return Combined(
            toys.gpt(),
            args=SFTConfig(str(tmp_path), max_steps=4, bf16=False, **toys.QUIET, **args),
            processing_class=toys.TOKENIZER,
            train_dataset=texts,
            curriculum=sy.Curriculum(LEVELS, Listener(("loss", "loss_after")), seed=1),
            task_of="level",
        )

    run = build(per_device_train_batch_size=1)
    run.train()
    feedback = heard(run.curriculum)
    assert len(feedback) == 4 and len({each["task"] for each in feedback}) > 1
    assert all(each["cost"] == each["task"] + 2 for each in feedback)  # with the end token
    with pytest.raises(sy.InputError, match="Set packing=False"):
        build(packing=True)


def test_the_example_runs_and_resumes(tmp_path, capsys):
    main = example("huggingface_trainer").main
    options = ["--model", toys.saved_gpt(tmp_path / "model"), "--out", str(tmp_path / "out")]
    main([*options, "--eval-steps", "1", "--held-out", "1", "--steps", "1"])
    main([*options, "--eval-steps", "1", "--held-out", "1", "--steps", "2", "--resume"])
    assert "waiting for loss at most" in capsys.readouterr().out.splitlines()[-1]
    (record,) = read_runs(tmp_path / "out")
    assert record.curves["step"].tolist() == [1, 2]


@pytest.mark.slow
def test_the_example_teaches_distilgpt2(tmp_path):
    example("huggingface_trainer").main(["--steps=30", "--eval-steps=10", f"--out={tmp_path}"])
    (record,) = read_runs(tmp_path)
    assert record.curves["multi"][-1] < record.curves["multi"][0]
