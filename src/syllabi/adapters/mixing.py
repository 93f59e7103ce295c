"""Mixes named sources, as any adapter's dataset."""

from syllabi.data.mixing.mixture import Mixture

__all__ = ["Mixture"]
