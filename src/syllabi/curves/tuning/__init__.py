"""Comparisons of arms that were tuned, or run at several budgets."""
