"""Resuming from the Trainer's own checkpoints, and set-ups that are refused before training."""

import json

import pytest
import torch
import transformers

import syllabi as sy
from adapters import huggingface_toys as toys
from adapters.huggingface_toys import evaluating, saving, sequences, trainer
from adapters.listening import Listener, heard
from syllabi.adapters.huggingface import CurriculumTrainer
from syllabi.adapters.recording import Recorder
from syllabi.runlog.records import read_runs

ADAPTIVE = Listener(("loss", "loss_after"), ("loss",))
GATED = sy.Naive(until=sy.AtMost("loss", 1))


@pytest.mark.parametrize(
    "more",
    [
        {},
        {"dataloader_num_workers": 2},
        {"ignore_data_skip": True, "eval_on_start": True},
        {"restore_callback_states_from_checkpoint": True, "dataloader_num_workers": 1},
    ],
    ids=lambda more: "+".join(more) or "defaults",
)
def test_a_resumed_run_trains_on_the_same_rows_to_the_same_weights(tmp_path, more):
    def run(max_steps, checkpoint=None):
        record = Recorder(tmp_path, scoring=sy.Scoring("loss", "lower"), overwrite=not checkpoint)
        args = evaluating(3, max_steps=max_steps) | saving(3) | more
        made = trainer(tmp_path, ADAPTIVE, args=args, eval_dataset=sequences(1), record=record)
        made.train(resume_from_checkpoint=checkpoint)
        (record,) = read_runs(tmp_path)
        return made, (record.draws.tolist(), record.curves["compute"].tolist())

    whole, whole_record = run(11)  # an epoch is 8 steps
    stopped, _ = run(4)
    resumed, resumed_record = run(11, str(tmp_path / "checkpoint-3"))
    assert stopped.seen[:6] + resumed.seen == whole.seen
    assert resumed.curriculum.state_dict() == whole.curriculum.state_dict()
    assert torch.equal(toys.weights(resumed.model), toys.weights(whole.model))
    assert resumed_record == whole_record


@pytest.mark.parametrize("event", ["on_step_begin", "on_pre_optimizer_step", "on_step_end"])
def test_a_just_in_time_checkpoint_neither_loses_nor_repeats_a_draw(tmp_path, event):
    whole = trainer(tmp_path, Listener(("cost",)))
    whole.train()
    stopped = trainer(tmp_path, Listener(("cost",)), args={"enable_jit_checkpoint": True})
    callbacks = stopped.callback_handler.callbacks
    manager = next(each.jit_manager for each in callbacks if hasattr(each, "jit_manager"))

    def as_if_terminated(args, state, control, **kwargs):
        if state.global_step == 3:
            manager.is_checkpoint_requested = True

    terminator = transformers.TrainerCallback()
    setattr(terminator, event, as_if_terminated)
    callbacks.insert(0, terminator)
    stopped.train()
    resumed = trainer(tmp_path, Listener(("cost",)))
    resumed.train(resume_from_checkpoint=str(tmp_path / "checkpoint-3"))
    assert resumed.seen == whole.seen[6:]
    assert heard(resumed.curriculum) == heard(whole.curriculum)


def test_a_checkpoint_of_other_tasks_or_rows_or_of_no_curriculum_is_refused(tmp_path):
    trainer(tmp_path, sy.Uniform(), args=saving(1) | {"max_steps": 1}).train()
    renamed = {
        "tasks": sy.Tasks.ordered(["easy", "medium", "tough"]),
        "task_of": lambda row: row["level"].replace("hard", "tough"),
    }
    for options, message in [(renamed, "gained 'tough'"), ({"train_dataset": sequences(9)}, "30")]:
        run = trainer(tmp_path, sy.Uniform(), **options)
        with pytest.raises(sy.InputError, match=message):
            run.train(resume_from_checkpoint=True)
        assert run.seen == []
    path = tmp_path / "checkpoint-1" / "trainer_state.json"
    state = json.loads(path.read_text())
    del state["stateful_callbacks"]["CurriculumCallback"]
    path.write_text(json.dumps(state))
    with pytest.raises(sy.InputError, match="saved without a curriculum"):
        trainer(tmp_path, sy.Uniform()).train(resume_from_checkpoint=True)


def test_training_again_carries_on_unless_the_model_is_new(tmp_path):
    run = trainer(tmp_path, Listener(("loss",)), args={"max_steps": 2})
    run.train()
    run.train()
    assert [feedback["id"] for feedback in heard(run.curriculum)] == [0, 1, 2, 3]
    run = trainer(tmp_path, sy.Uniform(), args={"max_steps": 1}, model_init=lambda: toys.gpt())
    run.train()
    with pytest.raises(sy.InputError, match="new Curriculum"):
        run.train()


class OwnLoader(CurriculumTrainer):
    def get_train_dataloader(self):
        return transformers.Trainer.get_train_dataloader(self)


class Shuffling(transformers.Trainer):
    def __init__(self, *, train_dataset, **options):
        super().__init__(train_dataset=train_dataset.shuffle(seed=0), **options)


class CurriculumShuffling(CurriculumTrainer, Shuffling): ...


def refusal(message, syllabus=None, **options):
    return pytest.param(syllabus or sy.Uniform(), options, message, id=message)


VALIDATED = {"args": evaluating(), "eval_dataset": sequences(2)}
LISTED = {"task_of": list(sequences()["level"])}


@pytest.mark.parametrize(
    ("syllabus", "options", "message"),
    [
        refusal("auto_find_batch_size", args={"auto_find_batch_size": True}),
        refusal("dataloader_in_order", args={"dataloader_in_order": False}),
        refusal("Leave it at", args={"train_sampling_strategy": "sequential"}),
        refusal("split_batches", args={"accelerator_config": {"split_batches": True}}),
        refusal("not a stream", train_dataset=sequences().to_iterable_dataset()),
        refusal("needs a train_dataset", train_dataset=None),
        refusal("No row has the task 'hard'", train_dataset=sequences().select(range(20))),
        refusal("Did you mean 'level'", task_of="levels"),
        refusal("override of get_train_dataloader", kind=OwnLoader),
        refusal("has replaced the dataset", kind=CurriculumShuffling, **LISTED),
        refusal("for a whole step", sy.Exp3S("l2-gain"), mixed=True),
        refusal("dropout setting", dropout="on"),
        refusal("needed by Naive, and the trainer never evaluates", GATED),
        refusal("needed by the Recorder", record=Recorder("x", scoring=sy.Scoring("f1", "higher"))),
        refusal("as eval_task_of=", GATED, **VALIDATED, **LISTED),
        refusal("no entry 'easy'", GATED, args=evaluating(), eval_dataset={"all": sequences()}),
        refusal(
            "no row of eval_dataset has the task 'hard'",
            GATED,
            args=evaluating(),
            eval_dataset=sequences().select(range(20)),
        ),
        refusal("gave no 'f1', only 'loss'", sy.Naive(until=sy.AtLeast("f1", 1)), **VALIDATED),
    ],
)
def test_what_cannot_be_honoured_is_refused_before_training(tmp_path, syllabus, options, message):
    model = toys.gpt()
    untrained = toys.weights(model)
    with pytest.raises(sy.InputError, match=message):
        trainer(tmp_path, syllabus, model=model, **options).train()
    assert torch.equal(toys.weights(model), untrained)
