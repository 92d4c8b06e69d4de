"""The `opt-prep` command. Command modules import what is heavy only when they run."""

import errno
import importlib
from typing import Any

import click

from opt_prep import __version__
from opt_prep.core.errors import OptPrepError
from opt_prep.frontend.signals import exit_on_signals
from opt_prep.frontend.terminal import as_command, is_closed_pipe, say

# Each is the `command` of the module with its name.
_COMMANDS = [
    "select",
    "extract",
    "common",
    "mine",
    "clean",
    "forget",
    "pairs",
    "audit",
    "download",
    "verify",
    "evaluate",
    "fit",
    "export",
    "explain",
    "report",
    "train",
    "predict",
    "run",
]


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return _COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        return importlib.import_module(f"opt_prep.commands.{cmd_name}").command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with as_command(), exit_on_signals():
                return super().invoke(ctx)
        except (OptPrepError, OSError, MemoryError) as error:
            if is_closed_pipe(error):
                raise BrokenPipeError(errno.EPIPE, "stdout is closed") from None
            first, *more = error.args if isinstance(error, OptPrepError) else [str(error) or "out of memory"]
            for line in (f"Error: {first}", *more):
                say(line)
            ctx.exit(getattr(error, "exit_code", 1))


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, prog_name="opt-prep")
def main() -> None:
    """Find the sentences that make two long documents match, ahead of training."""
