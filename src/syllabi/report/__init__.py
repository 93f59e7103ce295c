"""Did the curriculum help? Statistics, charts and a page, from a study's folder or any logs."""

from syllabi.curves.stats.summary import SummaryRow
from syllabi.report.analysis import analyse, write_report
from syllabi.report.weighing import Analysis
from syllabi.report.writing import Report

__all__ = ["Analysis", "Report", "SummaryRow", "analyse", "write_report"]
