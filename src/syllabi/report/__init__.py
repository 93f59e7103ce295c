"""Did the curriculum help? Statistics, charts and a page, from a study's folder or a CSV."""

from syllabi.curves.stats.summary import SummaryRow
from syllabi.report.analysis import Analysis, analyse
from syllabi.report.writing import Report, write_report

__all__ = ["Analysis", "Report", "SummaryRow", "analyse", "write_report"]
