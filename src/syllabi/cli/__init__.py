"""The `syllabi` command. Commands import what they need when called, so that help is instant."""

import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from syllabi import __version__
from syllabi.cli.browse import JOBS, init, list_choices
from syllabi.cli.report import report
from syllabi.cli.run import run, status
from syllabi.core.errors import InputError

app = App(
    name="syllabi",
    help=f"Choose what a model trains on next, and find out whether that helped.\n\n{JOBS}",
    version=__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
app.command(run, sort_key=0)
app.command(report, sort_key=1)
app.command(status, sort_key=2)
app.command(list_choices, name="list", sort_key=3)
app.command(init, sort_key=4)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. The status is 0 done, 1 a failed run or gate, 2 bad input, 130 interrupted."""
    try:
        command, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
        return command(*bound.args, **bound.kwargs) or 0
    except (CycloptsError, InputError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:
        sys.stdout = None  # the reader, such as `head`, has seen enough
        return 0
    except OSError as error:
        print(f"Error: {error}. Put that right, and run the same command again.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted. The same command carries on from here.", file=sys.stderr)
        return 130
