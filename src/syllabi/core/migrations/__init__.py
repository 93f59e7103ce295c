"""How stored things outlive the release that wrote them.

Each stored thing has a `Format`: a number, and the functions that lead from each earlier number to
the next. They work on plain data and run once, on load, so the rest of the source knows only
today's layout. Numbers count releases, not commits.
"""
