"""A curriculum in Lightning: `LightningLoader` is the data, and `CurriculumCallback` feeds back."""

from syllabi.adapters._shared.hosts import require_host

require_host("lightning", at_least="2.5", tested="2.6", extra="lightning")

from syllabi.adapters.lightning.callback import CurriculumCallback
from syllabi.adapters.lightning.loader import LightningLoader

__all__ = ["CurriculumCallback", "LightningLoader"]
