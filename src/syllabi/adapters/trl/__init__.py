"""A curriculum over the prompts of TRL's `GRPOTrainer`."""

from syllabi.adapters._shared.hosts import require_host

# Rewards are read through private methods, so each release is checked before it is let in.
require_host("trl", at_least="1.20", below="1.21", extra="trl")

from syllabi.adapters.trl.trainer import CurriculumGRPOTrainer

__all__ = ["CurriculumGRPOTrainer"]
