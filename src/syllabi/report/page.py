"""The report's page."""

import html
from pathlib import Path

from syllabi.report.analysis import Evidence
from syllabi.runlog.files import write_atomically


def write_page(evidence: Evidence, path: Path) -> str:
    """Write the page, and return an excerpt of it for notebooks."""
    excerpt = f"<pre>{html.escape(str(evidence.analysis))}</pre>"
    write_atomically(path, f'<!doctype html><meta charset="utf-8">{excerpt}'.encode())
    return excerpt
