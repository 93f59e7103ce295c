"""What each of two ranks does for test_huggingface_ddp, in the Trainer and in GRPO."""

import math

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from transformers import TrainingArguments
from transformers.distributed import DistributedConfig

import syllabi as sy
from adapters import huggingface_toys as toys
from adapters.huggingface_toys import evaluating, saving, sequences, trainer
from adapters.listening import Even, Listener, Weigher, losses_heard
from adapters.loader_helpers import serve_pair
from adapters.trl_toys import SIGNALS, Weighing, grpo, prompts
from adapters.trl_toys import selecting as grpo_selecting
from syllabi.adapters.huggingface import CurriculumTrainer
from syllabi.adapters.recording import Recorder

# One row a rank in each micro-batch, so that a group of four spans both.
SPANNING = {"per_device_train_batch_size": 1, "per_device_eval_batch_size": 2}


def outcome(run):
    return {
        "rows": run.seen,
        "scored": getattr(run, "scored", None),
        "state": run.curriculum.state_dict(),
        "weights": toys.weights(run.model).tolist(),
    }


def whole_and_resumed(build, checkpoint):
    whole = build()
    whole.train()
    dist.barrier()  # only rank 0 writes the checkpoint's state
    resumed = build()
    resumed.train(resume_from_checkpoint=str(checkpoint))
    return [outcome(whole), outcome(resumed)]


def one_step(rank, folder):
    syllabus = Listener(("loss", "loss_after"))
    run = trainer(folder / "step", syllabus, model=toys.gpt(dropout=0), args={"max_steps": 1})
    run.train()
    return outcome(run)


def grown(rank, folder):
    def build():
        text = torch.randint(3, 12, (24, 64), generator=torch.Generator().manual_seed(0))
        settings = toys.QUIET | saving(4) | {"max_steps": 10, "per_device_train_batch_size": 2}
        args = TrainingArguments(folder / "grown", gradient_accumulation_steps=2, **settings)
        rows = [{"input_ids": row, "labels": row} for row in text]
        return CurriculumTrainer(toys.gpt(), args, train_dataset=rows, grow="length")

    whole, resumed = build(), build()
    whole.train()
    dist.barrier()
    resumed.train(resume_from_checkpoint=str(folder / "grown" / "checkpoint-4"))
    return [[toys.weights(x.model).tolist(), x.grow.state_dict()] for x in (whole, resumed)]


def gate(rank, folder):
    run = trainer(
        folder / "gate",
        sy.Naive(until=sy.AtLeast("rows", 3)),  # neither rank holds three rows by itself
        args=evaluating(1, max_steps=3, per_device_eval_batch_size=1),
        eval_dataset=sequences(3),
        compute_metrics=lambda found: {"rows": len(found.label_ids)},
        record=Recorder(folder / "gate"),
    )
    run.train()
    return outcome(run)


def resume(rank, folder):
    def build():
        args = evaluating(3, max_steps=7, dataloader_num_workers=1) | saving(3)
        syllabus = Listener(("loss", "loss_after"), ("loss",))
        return trainer(folder / "resume", syllabus, args=args, eval_dataset=sequences(2))

    return whole_and_resumed(build, folder / "resume" / "checkpoint-3")


def nan_on_one_rank(rank, folder):
    run = trainer(folder / "nan", Listener(("loss", "loss_after")), args={"max_steps": 3})

    def spoil_the_first_loss(model, inputs, outputs):
        outputs.loss += math.nan if rank and not run.state.global_step else 0

    run.model.register_forward_hook(spoil_the_first_loss)
    run.train()
    return run.curriculum.state_dict()


def sharded(rank, folder):
    def gradient_norms_and_weights(*needs):
        model, mesh = toys.gpt(), init_device_mesh("cpu", (2,))
        for part in (*model.transformer.h, model):
            fully_shard(part, mesh=mesh)
        # Accelerate shards only on a GPU, so the model passes for one that was loaded sharded.
        model._is_distributed_loading_by_transformers = True
        model.config.distributed_config = DistributedConfig(fsdp_size=2)
        args = {"max_steps": 3, "logging_steps": 1, "optim": "sgd"}
        run = trainer(folder / "sharded", Even(needs), model=model, args=args)
        run.train()
        weights = torch.cat([each.full_tensor().ravel() for each in model.parameters()])
        norms = [line["grad_norm"] for line in run.state.log_history if "grad_norm" in line]
        return {"norms": norms, "weights": weights.tolist(), "state": run.curriculum.state_dict()}

    if not hasattr(trainer(folder, Even()), "is_distributed_loading_by_transformers"):
        return None
    extra = ("loss", "loss_after", "probe_loss", "grad_norm", "weight_norm_after")
    return [gradient_norms_and_weights(), gradient_norms_and_weights(*extra)]


def selection(rank, folder):
    args = {"max_steps": 3, "optim": "sgd"}
    run = toys.selecting(folder / "selection", Weigher(), model=toys.gpt(dropout=0), args=args)
    run.train()
    scoring = toys.selecting(folder / "selection", sy.RhoLoss([0] * 30, 2), args={"max_steps": 2})
    scoring.train()
    return outcome(run) | {"losses": losses_heard(run.curriculum).tolist(), "rho": outcome(scoring)}


def mixture(rank, folder):
    def build():
        data = toys.by_level(streamed=["hard"])
        mixed = sy.Mixture(data, Listener(("loss",)), max_epochs=1)
        return toys.mixing(folder / "mixture", mixed, args={"max_steps": 9} | saving(2))

    return whole_and_resumed(build, folder / "mixture" / "checkpoint-2")


def seed_plus_rank(rank, folder):
    trainer(folder / "seed", sy.Uniform(), seed=rank).train()


def grpo_resume(rank, folder):
    def build():
        args = SPANNING | evaluating(2, max_steps=6) | saving(2)
        syllabus = Listener(SIGNALS, ("reward",))
        return grpo(folder / "grpo", syllabus, args=args, eval_dataset=prompts(1))

    return whole_and_resumed(build, folder / "grpo" / "checkpoint-2")


def grpo_selection(rank, folder):
    args = {"max_steps": 3, "per_device_train_batch_size": 3, "scale_rewards": "none"}
    run = grpo_selecting(folder / "picks", Weighing(), args=args)  # the middle group spans both
    run.train()
    return outcome(run) | {
        "advantages": run.advantages,
        "loss": run.curriculum._state["loss"].tolist(),
    }


def grpo_seed_plus_rank(rank, folder):
    grpo(folder / "seed", sy.Uniform(), seed=rank).train()


if __name__ == "__main__":
    # Older Trainers resume the optimiser on "cpu:0", a place that torch.load does not know.
    torch.serialization.register_package(
        1, lambda _: None, lambda storage, place: storage if place == "cpu:0" else None
    )
    serve_pair(
        one_step,
        gate,
        grown,
        resume,
        nan_on_one_rank,
        sharded,
        selection,
        mixture,
        seed_plus_rank,
        grpo_resume,
        grpo_selection,
        grpo_seed_plus_rank,
    )
