"""Lets AutoSelect choose the rows for a tiny BERT in the Trainer, a tenth of them mislabelled.

pip install 'syllabi[huggingface]'
python examples/huggingface_selection.py
"""

import argparse

import torch
from transformers import BertConfig, BertForSequenceClassification, TrainingArguments

import syllabi as sy
from syllabi.adapters.huggingface import CurriculumTrainer

ROWS, WRONG = 500, 50


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", default="selection-trainer", help="for the Trainer's files")
    options = parser.parse_args(arguments)

    torch.manual_seed(0)
    tokens = torch.randint(1, 9, (ROWS, 4))
    labels = tokens[:, 0] % 4
    labels[:WRONG] = (labels[:WRONG] + torch.randint(1, 4, (WRONG,))) % 4
    train = [{"input_ids": ids, "labels": label} for ids, label in zip(tokens, labels, strict=True)]
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = BertConfig(vocab_size=9, num_hidden_layers=1, num_labels=4, **sizes)
    model = BertForSequenceClassification(config)
    args = TrainingArguments(
        options.out,
        max_steps=120,
        per_device_train_batch_size=50,
        learning_rate=0.01,
        save_strategy="no",
        dataloader_pin_memory=False,
    )

    selection = sy.Selection(len(train), sy.AutoSelect(), steps=args.max_steps)
    trainer = CurriculumTrainer(model, args, train_dataset=train, curriculum=selection)
    trainer.train()

    suspects = selection.suspects()
    print(selection.explain())
    print(f"{(suspects < WRONG).sum()} of the {len(suspects)} suspects have a wrong label.")


if __name__ == "__main__":
    main()
