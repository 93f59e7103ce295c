"""Each source is prepared as SFTTrainer would prepare it alone, and evaluated under its name."""

import itertools

import pytest
import torch
from datasets import Dataset
from transformers import EarlyStoppingCallback
from trl import SFTConfig, SFTTrainer

import syllabi as sy
from adapters import huggingface_toys as toys
from adapters.huggingface_toys import Logs, by_level, evaluating, mixing, saving
from syllabi.adapters.huggingface import CurriculumTrainer

pytestmark = pytest.mark.filterwarnings("ignore:.*(repeat|starts again)")


class CurriculumSFTTrainer(CurriculumTrainer, SFTTrainer): ...


def said(role, content):
    return [{"role": role, "content": content}]


ROWS = {
    "text": {"text": "plain words"},
    "pairs": {"prompt": "ask", "completion": "told"},
    "chat": {"messages": said("user", "hi") + said("assistant", "yes")},
    "chat pairs": {"prompt": said("user", "why"), "completion": said("assistant", "since")},
    "tokens": {"input_ids": [1, 2, 3, 4], "completion_mask": [0, 0, 1, 1]},
    "packed": {"input_ids": [1, 2, 3, 4], "seq_lengths": [2, 2]},
}
MARKED = (
    "{% for m in messages %}{% if m['role'] == 'assistant' %}{% generation %}{{ m['content'] }}"
    "<end>{% endgeneration %}{% else %}{{ m['content'] }}{% endif %}{% endfor %}"
)


def sources(*names):
    return {name: Dataset.from_list([ROWS[name]] * 4) for name in names}


def build(folder, kind, data, held_out, formatting_func=None, **settings):
    settings |= {"max_steps": 20, "per_device_train_batch_size": 1, "bf16": False}
    settings |= {"max_length": 12, "save_strategy": "no", "gradient_checkpointing": False}
    settings["per_device_eval_batch_size"] = 1  # as older hosts join a batch of packed rows
    tokenizer = toys.tokenizer()
    tokenizer.chat_template = MARKED
    options = {"processing_class": tokenizer, "formatting_func": formatting_func}
    args = SFTConfig(str(folder), **toys.QUIET | settings)
    return kind(toys.gpt(), args, train_dataset=data, eval_dataset=held_out, **options)


def examples(batches):
    """Each distinct row of these batches, as its tokens and its labels, without padding."""
    return {
        tuple((token, label) for token, label in zip(*row, strict=True) if token != 101)
        for batch in batches
        for row in zip(batch["input_ids"].tolist(), batch["labels"].tolist(), strict=True)
    }


@pytest.mark.parametrize(
    ("names", "settings"),
    [
        (("text", "pairs", "chat", "chat pairs", "tokens"), {}),
        (("text", "pairs"), {"packing": True}),
        (("tokens", "pairs"), {"completion_only_loss": True}),
        (("chat", "chat pairs"), {"assistant_only_loss": True}),
    ],
)
def test_each_source_is_trained_on_and_evaluated_as_if_alone(tmp_path, names, settings):
    alone = {}
    for name, rows in sources(*names).items():
        host = build(tmp_path, SFTTrainer, rows, rows, **settings)
        alone[name] = examples(host.get_train_dataloader()), examples(host.get_eval_dataloader())
    for order in (names, names[::-1], (*names[1:], names[0]))[: len(names)]:
        mixture = sy.Mixture(sources(*order), dict.fromkeys(order, 1), unit="rows")
        run = build(tmp_path, CurriculumSFTTrainer, mixture, sources(*order), **settings)
        trained = examples(itertools.islice(run.get_train_dataloader(), 20))
        assert trained == set().union(*(rows for rows, _ in alone.values()))
        assert all(examples(run.get_eval_dataloader(name)) == alone[name][1] for name in names)


@pytest.mark.parametrize(
    ("names", "settings", "cure"),
    [
        (("chat", "text"), {"assistant_only_loss": True}, "'text' has none. Turn it off"),
        (("text", "pairs"), {"formatting_func": str}, "prompts of 'pairs'.*beforehand"),
        (("text", "tokens"), {"dataset_kwargs": {"skip_prepare_dataset": True}}, "Give it labels"),
        (("tokens", "packed"), {}, "Give seq_lengths to all or none"),
    ],
)
def test_sources_that_cannot_share_a_trainer_are_refused_in_any_order(
    tmp_path, names, settings, cure
):
    for order in (names, names[::-1]):
        with pytest.raises(sy.InputError, match=cure):
            build(tmp_path, CurriculumSFTTrainer, sy.Mixture(sources(*order)), None, **settings)


@pytest.mark.parametrize("watched", [None, "hard_loss"])
def test_the_best_model_and_early_stopping_work_with_evaluation_by_source(tmp_path, watched):
    logs, args = Logs(), evaluating(1) | saving(1) | {"max_steps": 40, "learning_rate": 0.1}
    args |= {"load_best_model_at_end": True, "metric_for_best_model": watched}
    held_out = by_level(rows=toys.sequences().map(lambda row: {"labels": row["labels"][::-1]}))
    options = {"eval_dataset": held_out, "callbacks": [logs, EarlyStoppingCallback(2)]}
    run = mixing(tmp_path, sy.Mixture(by_level()), args=args, **options)
    run.train()
    each = torch.tensor([logs.values(f"eval_{level}_loss") for level in held_out])
    scores = each[-1] if watched else each.mean(0)
    assert logs.values(f"eval_{watched or 'loss'}") == pytest.approx(scores.tolist())
    assert run.state.best_metric == pytest.approx(scores.min())
    assert run.state.global_step == scores.argmin() + 3 < 40
    assert run.evaluate()["eval_hard_loss"] == pytest.approx(each[-1, scores.argmin()])
