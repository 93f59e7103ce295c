"""A curriculum or a selection over the prompts of TRL's `GRPOTrainer`."""

from syllabi.adapters._shared.hosts import require_host

require_host("trl", at_least="1.15", tested="1.20", extra="trl")

from syllabi.adapters.trl.trainer import CurriculumGRPOTrainer

__all__ = ["CurriculumGRPOTrainer"]
