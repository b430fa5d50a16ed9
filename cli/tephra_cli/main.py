"""The root of the `tephra` command, and the one place where an error becomes a message and an exit status."""

import codecs
import io
import json
import re
import sys
from typing import Any

import click

from tephra_cli.commands.accounting import accounting
from tephra_cli.commands.bridge import bridge
from tephra_cli.commands.completion import completion
from tephra_cli.commands.config import config
from tephra_cli.commands.console import console
from tephra_cli.commands.doctor import doctor
from tephra_cli.commands.explain import explain
from tephra_cli.commands.feed import apply, configure, delete
from tephra_cli.commands.get import get
from tephra_cli.commands.replay import replay
from tephra_cli.commands.restore import restore
from tephra_cli.commands.run import run
from tephra_cli.commands.schedule import schedule
from tephra_cli.commands.simulate import simulate
from tephra_cli.commands.skip import skip
from tephra_cli.commands.status import status
from tephra_cli.commands.tail import tail
from tephra_cli.commands.usage import usage
from tephra_cli.exit_codes import BAD_INPUT, INTERRUPTED, UNREACHABLE
from tephra_cli.options import PATH
from tephra_events.errors import TephraError, UnreachableError
from tephra_events.text import printable

_INSTEAD = {
    "describe": "`tephra explain` explains the state of a job, pod, node or queue, and `tephra get` lists objects",
    "help": "use `tephra --help`, or `tephra COMMAND --help`",
    "version": "use `tephra --version`",
}
_ARCHIVE_OPTIONS = ("--archive", "--from")


class _Commands(click.Group):
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """A command that only kubectl has is answered with Tephra's equivalent."""
        if cmd_name in _INSTEAD and not ctx.resilient_parsing:
            ctx.fail(f"there is no command {cmd_name!r}; {_INSTEAD[cmd_name]}")
        return super().get_command(ctx, cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        """An archive that is given in the form of another command is answered with this command's form."""
        try:
            return super().invoke(ctx)
        except click.NoSuchOption as error:
            if error.option_name in _ARCHIVE_OPTIONS and error.ctx and (form := _archive_form(error.ctx.command)):
                right = f"to read an archive, write `{error.ctx.command_path} {form}`"
                error.ctx.fail(f"there is no option {error.option_name}; {right}")
            raise


def _archive_form(command: click.Command) -> str | None:
    """How the command takes an archive, if it does."""
    names = {name for parameter in command.params if parameter.type is PATH for name in parameter.opts}
    return "ARCHIVE" if "archive" in names else next((f"{n} ARCHIVE" for n in _ARCHIVE_OPTIONS if n in names), None)


def _print_version(context: click.Context, _option: click.Parameter, given: bool) -> None:
    if given and not context.resilient_parsing:
        from tephra_daemon.engine import ENGINE_VERSION
        from tephra_daemon.release import VERSION, this_release

        print(f"tephra, version {VERSION} (engine version {ENGINE_VERSION}, release {this_release().name})")
        context.exit()


@click.group(
    cls=_Commands,
    commands=[
        *(schedule, run, bridge, usage, apply, delete, configure, doctor, restore, skip),
        *(status, console, explain, get, tail, replay, accounting, simulate, config, completion),
    ],
    epilog="Example: tephra schedule nodes.yaml job.yaml",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_print_version,
    help="Print the version, the engine version and the name that this release has in the log, and exit.",
)
def tephra() -> None:
    """Tephra is an event-sourced batch scheduler for GPU and Kubernetes clusters.

    The exit status is 0 on success, 1 if a check failed, 2 for bad input or usage, and 3 if a service cannot be
    reached.
    """


def _json_escape(error: UnicodeError) -> tuple[str, int]:
    """Escape what the locale cannot encode. Python's own `\\xe9` would break `-o json`."""
    if not isinstance(error, UnicodeEncodeError):
        raise error
    return json.dumps(error.object[error.start : error.end])[1:-1], error.end


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        codecs.register_error("json-escape", _json_escape)
        sys.stdout.reconfigure(errors="json-escape")
    try:
        sys.exit(tephra.main(prog_name="tephra", standalone_mode=False))
    except click.ClickException as error:
        shown = io.StringIO()
        error.show(shown)
        print(_without_passwords(shown.getvalue()), end="", file=sys.stderr)
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(INTERRUPTED)
    except TephraError as error:
        print(f"error: {printable(_without_passwords(str(error)))}", file=sys.stderr)
        sys.exit(UNREACHABLE if isinstance(error, UnreachableError) else BAD_INPUT)


def _without_passwords(text: str) -> str:
    """A Redis URL that is given without --redis is taken for a file, and named in the error."""
    return re.sub(r"(rediss?:/+)\S*@(\S*?)(?=[:)']?(?:\s|$))", r"\1***@\2 (a URL goes after --redis)", text)
