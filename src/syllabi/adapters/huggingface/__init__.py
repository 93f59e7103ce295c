"""A curriculum inside Hugging Face's `Trainer`."""

from syllabi.adapters._shared.hosts import require_host

require_host("transformers", at_least="5.17", tested="5.27", extra="huggingface")
require_host("accelerate", at_least="1.4", tested="1.16", extra="huggingface")

from syllabi.adapters.huggingface.trainer import CurriculumTrainer

__all__ = ["CurriculumTrainer"]
