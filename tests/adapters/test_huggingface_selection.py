"""A Selection in the Trainer and SFTTrainer: each row's loss is found, and its weight applied."""

import copy
from functools import partial

import numpy as np
import pytest
import torch
import transformers
from trl import SFTConfig, SFTTrainer

import syllabi as sy
from adapters import huggingface_toys as toys
from adapters.huggingface_toys import evaluating, saving, selecting, sequences
from adapters.listening import Weigher, example, losses_heard, suspects_found
from syllabi.adapters.huggingface import CurriculumTrainer
from syllabi.adapters.recording import Recorder
from syllabi.runlog.records import read_runs

ONE_STEP = {"max_steps": 1, "optim": "sgd", "learning_rate": 1.0, "max_grad_norm": 0}
ONE_STEP |= {"per_device_train_batch_size": 3, "gradient_accumulation_steps": 2}
ONE_STEP |= {"save_strategy": "no", "gradient_checkpointing": False, "bf16": False}


class CurriculumSFTTrainer(CurriculumTrainer, SFTTrainer): ...


def llama():
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=102, num_hidden_layers=1, use_cache=False, **sizes)
    return transformers.LlamaForCausalLM(config)


def t5():
    sizes = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2}
    config = transformers.T5Config(vocab_size=102, dropout_rate=0, **sizes)
    config.decoder_start_token_id = 0
    return transformers.T5ForConditionalGeneration(config)


def classifier(labels):
    config = toys.gpt(dropout=0).config
    config.num_labels = labels
    return transformers.GPT2ForSequenceClassification(config)


def labelled(label):
    return lambda row: {"input_ids": row["input_ids"], "labels": label(row["input_ids"][0])}


def text(row):
    return {"input_ids": row["input_ids"], "labels": row["labels"]}


PADDING = transformers.DataCollatorWithPadding(toys.TOKENIZER)
FLATTENING = transformers.DataCollatorWithFlattening()
SMOOTHED = {"label_smoothing_factor": 0.1}

# The model, its rows, their collator (None in SFTTrainer), and further arguments.
CASES = {
    "causal": (llama, text, toys.collate, {}),
    "causal in bfloat16": (llama, text, toys.collate, {"bf16": True}),
    "causal and smoothed": (llama, text, toys.collate, SMOOTHED),
    "causal and flattened": (llama, text, FLATTENING, {}),
    "seq2seq": (t5, text, toys.collate, {}),
    "seq2seq and checkpointed": (t5, text, toys.collate, {"gradient_checkpointing": True}),
    "classes": (partial(classifier, 3), labelled(lambda n: n % 3), PADDING, {}),
    "classes and smoothed": (partial(classifier, 3), labelled(lambda n: n % 3), PADDING, SMOOTHED),
    "regression": (partial(classifier, 1), labelled(lambda n: n / 9), PADDING, {}),
    "several labels": (partial(classifier, 2), labelled(lambda n: [n % 2 + 0.0, 1.0]), PADDING, {}),
    "sft": (llama, text, None, {}),
    "sft without padding": (llama, text, None, {"padding_free": True, "pad_to_multiple_of": 8}),
}


def step(folder, case, model, rows, selection=None):
    """The gradient of one step on these rows, in the plain host if there is no selection."""
    _, _, collate, more = CASES[case]
    model, arguments = copy.deepcopy(model), toys.QUIET | ONE_STEP | more
    before, options = toys.weights(model), {"curriculum": selection} if selection else {}
    if not selection:
        arguments["train_sampling_strategy"] = "sequential"
    if collate:
        kind = CurriculumTrainer if selection else transformers.Trainer
        args = transformers.TrainingArguments(str(folder), **arguments)
        run = kind(model, args, collate, rows, **options)
    else:
        kind = CurriculumSFTTrainer if selection else SFTTrainer
        args = SFTConfig(str(folder), max_length=None, **arguments)
        options |= {"train_dataset": toys.Dataset.from_list(rows)}
        run = kind(model, args, processing_class=toys.TOKENIZER, **options)
    passes = []
    model.get_input_embeddings().register_forward_hook(lambda *_: passes.append(1))
    loss = run.train().training_loss
    return before - toys.weights(model), loss, len(passes)


@pytest.mark.parametrize("case", CASES)
def test_each_rows_loss_is_found_and_weighted_and_weights_of_one_change_nothing(tmp_path, case):
    build, row_of, collate, more = CASES[case]
    model, rows = build(), [row_of(row) for row in sequences()]
    even, uneven, bare = (sy.Selection(30, Weigher(spread), seed=0) for spread in (0, 1, 1))
    pick = bare.sample(6)
    picked = [rows[row] for row in pick.rows]
    close = partial(torch.testing.assert_close, rtol=0.05 if "bf16" in more else 1e-3, atol=1e-5)

    plain, plain_loss, plain_passes = step(tmp_path, case, model, picked)
    gradient, loss, passes = step(tmp_path, case, model, rows, even)
    assert torch.equal(gradient, plain)
    assert (loss, passes) == (pytest.approx(plain_loss), plain_passes)

    alone = collate if collate is PADDING else toys.collate
    losses = torch.stack([model(**alone([row])).loss for row in picked])
    close(torch.tensor(losses_heard(even)[pick.rows]), losses.detach())

    gradient, _, _ = step(tmp_path, case, model, rows, uneven)
    assert len(set(pick.weights)) > 2
    if more is SMOOTHED:
        smoother = transformers.trainer_pt_utils.LabelSmoother(0.1)
        batches, shift = [alone([row]) for row in picked], collate is not PADDING
        losses = torch.stack([smoother(model(**b), b["labels"], shift) for b in batches])
    counts = torch.tensor([np.size(row["labels"]) - (row_of is text) for row in picked])
    shares = counts / counts.sum()
    if build is not llama:  # the host then averages within each micro-batch, and may not halve
        shares = (counts.view(2, 3) / counts.view(2, 3).sum(1, keepdim=True)).ravel()
        shares = shares / round((losses * shares).sum().item() / plain_loss)
    (losses * shares * torch.tensor(pick.weights)).sum().backward()
    expected = torch.cat([each.grad.ravel() for each in model.parameters()])
    assert (gradient - expected).norm() < (0.02 if "bf16" in more else 1e-4) * expected.norm()


@pytest.mark.parametrize(
    ("selector", "workers"), [(Weigher(), 0), (Weigher(), 1), (sy.SelectiveBackprop(), 0)]
)
def test_a_resumed_run_picks_the_same_rows_and_is_logged_and_recorded(tmp_path, selector, workers):
    def train(checkpoint=None):
        args = evaluating(6, max_steps=18, logging_steps=6, dataloader_num_workers=workers)
        options = {"eval_dataset": sequences(1), "args": args | saving(9)}
        record = Recorder(tmp_path, scoring=sy.Scoring("loss", "lower"))
        run = selecting(tmp_path, selector, record=record, **options)
        run.train(resume_from_checkpoint=checkpoint)
        return run, *read_runs(tmp_path)

    whole, record = train()
    resumed, resumed_record = train(str(tmp_path / "checkpoint-9"))
    assert resumed.seen == whole.seen[18:]
    assert resumed.curriculum.state_dict() == whole.curriculum.state_dict()
    assert torch.equal(toys.weights(resumed.model), toys.weights(whole.model))
    assert resumed_record.ending.compute == record.ending.compute
    assert (whole.curriculum.rows_scored > 0) == selector.scores
    *_, trained, evaluated, _ = whole.state.log_history
    assert record.curves["multi"][-1] == evaluated["eval_loss"]
    assert trained["curriculum/share_of_rows"] == whole.curriculum.share


def test_candidates_are_scored_by_their_own_loss_unseen_by_sft_trainer(tmp_path):
    model, rows = llama(), sequences().remove_columns("level")
    losses = [model(**toys.collate([row])).loss.item() for row in rows]
    selector = sy.RhoLoss(np.zeros(30), candidates=5)
    arguments = toys.QUIET | ONE_STEP | {"padding_free": True, "logging_steps": 1}
    run = CurriculumSFTTrainer(
        model,
        SFTConfig(str(tmp_path), max_length=None, **arguments),
        train_dataset=rows,
        processing_class=toys.TOKENIZER,
        curriculum=sy.Selection(30, selector),
    )
    run.train()
    hardest = rows.select(np.argsort(losses)[-6:])
    assert run.state.log_history[0]["num_tokens"] == sum(map(len, hardest["input_ids"]))
    tokens = [len(ids) - 1 for ids in hardest["input_ids"]]
    expected = np.average(np.sort(losses)[-6:], weights=tokens)
    assert run.state.log_history[0]["loss"] == pytest.approx(expected)


def test_a_row_with_no_label_is_left_out_and_the_others_are_heard(tmp_path):
    data = sequences().map(
        lambda row: {} if row["input_ids"][0] else {"labels": [-100] * len(row["labels"])}
    )
    run = selecting(tmp_path, Weigher(), train_dataset=data, args={"max_steps": 8})
    with pytest.warns(UserWarning, match="loss=nan for row 0"):
        run.train()
    assert np.flatnonzero(np.isnan(losses_heard(run.curriculum))).tolist() == [0]


class ByHand(CurriculumTrainer):
    def compute_loss(self, model, inputs, **kwargs):
        return model(input_ids=inputs["input_ids"]).logits.square().mean()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": ByHand}, "needs each row's loss.*such as cross_entropy"),
        ({"task_of": "level"}, "Remove task_of"),
        ({"train_dataset": sequences(9)}, "for 30 rows, and the dataset has 27"),
    ],
)
def test_what_cannot_be_honoured_is_refused_before_any_update(tmp_path, options, message):
    model = toys.gpt()
    untrained = toys.weights(model)
    with pytest.raises(sy.InputError, match=message):
        selecting(tmp_path, Weigher(), model=model, **options).train()
    assert torch.equal(toys.weights(model), untrained)


def test_the_example_finds_the_wrong_labels(tmp_path, capsys):
    example("huggingface_selection").main([f"--out={tmp_path}"])
    wrong, suspects = suspects_found(capsys.readouterr().out)
    assert wrong >= 25 and wrong >= 0.8 * suspects
