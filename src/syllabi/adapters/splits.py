"""Turns data into tasks, for any adapter's `task_of=`."""

from syllabi.data.scores import length, model_loss
from syllabi.data.splits import Split, by_label, by_score, by_source

__all__ = ["Split", "by_label", "by_score", "by_source", "length", "model_loss"]
