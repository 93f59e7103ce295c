"""Under a rule that changes nothing, a host reaches the very weights that it would alone."""

import copy

import pytest
import torch
import transformers
from torch.nn import functional
from torch.utils.data import DataLoader
from trl import SFTConfig, SFTTrainer

import syllabi as sy
from adapters import huggingface_toys as toys
from adapters.lightning_helpers import Tagger, new_trainer, select
from adapters.listening import Weigher, losses_heard
from syllabi.adapters.huggingface import CurriculumTrainer

pytestmark = pytest.mark.filterwarnings("ignore:::lightning", "ignore:.*LeafSpec")

SIZES = {"vocab_size": 102, "hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
SIZES |= {"num_attention_heads": 2}
PADDING = transformers.DataCollatorWithPadding(toys.TOKENIZER)


def experts():
    routing = {"num_local_experts": 4, "output_router_logits": True, "router_aux_loss_coef": 0.9}
    config = transformers.MixtralConfig(**SIZES, **routing, num_key_value_heads=2)
    return transformers.MixtralForCausalLM(config)


def answering():
    config = transformers.BertConfig(**SIZES, hidden_dropout_prob=0, attention_probs_dropout_prob=0)
    return transformers.BertForQuestionAnswering(config)


def text(ids):
    return {"input_ids": ids, "labels": ids}


def span(ids):
    return {"input_ids": ids, "start_positions": ids[0] % 2, "end_positions": 2}


class ByRow:
    def compute_loss(self, model, inputs, **kwargs):
        losses = model(input_ids=inputs["input_ids"]).logits.square().mean((1, 2))
        return losses if isinstance(self, CurriculumTrainer) else losses.mean()


class ByRowTrainer(ByRow, transformers.Trainer): ...


def mean_loss(model, batch):
    logits, labels = model(input_ids=batch["input_ids"]).logits, batch["labels"]
    return functional.cross_entropy(logits[0, :-1], labels[0, 1:])


def own_loss(model, batch):
    return model(**batch).loss


def squares(model, batch):
    return model(input_ids=batch["input_ids"]).logits.square().mean()


# The host, the model, its rows, their collator, and the loss of a row by itself.
CASES = {
    "question answering": (transformers.Trainer, answering, span, PADDING, own_loss),
    "experts": (transformers.Trainer, experts, text, toys.collate, mean_loss),
    "experts in SFTTrainer": (SFTTrainer, experts, text, toys.collate, mean_loss),
    "one loss a row": (ByRowTrainer, experts, text, toys.collate, squares),
}


@pytest.mark.parametrize("case", CASES)
def test_trainer_trains_as_it_would_alone_and_each_row_is_told_its_own_loss(tmp_path, case):
    host, build, row_of, collate, loss_of = CASES[case]
    # As many tokens as a batch has rows, so that shapes alone do not tell which is which.
    rows = toys.Dataset.from_list([row_of(ids[:3]) for ids in toys.sequences()["input_ids"]])
    model, selection = build(), sy.Selection(30, Weigher(0), seed=0)
    settings = toys.QUIET | {"per_device_train_batch_size": 3, "gradient_accumulation_steps": 2}
    settings |= {"max_steps": 2, "save_strategy": "no", "bf16": False}
    picks, sample = [], selection.sample
    selection.sample = lambda *args, **named: picks.append(sample(*args, **named)) or picks[-1]

    def train(kind, data, more, **options):
        args = (SFTConfig if host is SFTTrainer else transformers.TrainingArguments)(
            str(tmp_path), **settings | more
        )
        options["processing_class"] = toys.TOKENIZER
        run = kind(copy.deepcopy(model), args, collate, data, **options)
        run.train()
        return toys.weights(run.model)

    bases = (ByRow, CurriculumTrainer) if host is ByRowTrainer else (CurriculumTrainer, host)
    watched = train(type("Watched", bases, {}), rows, {}, curriculum=selection)
    seen = rows.select([row for pick in picks for row in pick.rows])
    assert torch.equal(watched, train(host, seen, {"train_sampling_strategy": "sequential"}))
    expected = [loss_of(model, collate([rows[int(row)]])).item() for row in picks[0].rows]
    assert losses_heard(selection)[picks[0].rows] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
def test_lightning_trains_as_it_would_alone(precision):
    def loss_of(logits, labels):
        weights = (labels >= 0)[..., None] * torch.tensor([1.0, 2, 3])
        errors = functional.l1_loss(logits, torch.ones_like(logits), weight=weights)
        return errors / 10 + functional.cross_entropy(logits.permute(1, 2, 0), labels.T)

    options = {"precision": precision, "accumulate_grad_batches": 2}
    watched, alone = select(Weigher(0), Tagger(loss_of), **options), Tagger(loss_of)
    batches = DataLoader([[torch.tensor(rows)] for rows in watched.seen], batch_size=None)
    new_trainer([], **options).fit(alone, batches)
    torch.testing.assert_close(watched.state_dict(), alone.state_dict(), rtol=0, atol=0)
