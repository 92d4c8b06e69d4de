"""The `opt-prep` command. Command modules import what is heavy only when they run."""

import errno
import importlib
from typing import Any

import click

from opt_prep import __version__
from opt_prep.base.errors import OptPrepError
from opt_prep.commands.terminal import as_command, exit_on_signals, is_closed_pipe, say

# The module of each command, which has it as NAME_command.
_COMMANDS = {
    "select": "select",
    "extract": "inputs",
    "common": "inputs",
    "mine": "mine",
    "clean": "clean",
    "forget": "mine",
    "pairs": "sets",
    "audit": "sets",
    "download": "inputs",
    "verify": "select",
    "evaluate": "evaluate",
    "fit": "evaluate",
    "export": "review",
    "explain": "review",
    "report": "review",
    "train": "train",
    "predict": "train",
    "run": "train",
}


class _Commands(click.Group):
    """Imports a command when it is asked for, and turns its errors into messages and exit codes."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = importlib.import_module(f"opt_prep.commands.{_COMMANDS[cmd_name]}")
        return getattr(module, f"{cmd_name}_command")

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with as_command(), exit_on_signals():
                return super().invoke(ctx)
        except (OptPrepError, OSError, MemoryError) as error:
            if is_closed_pipe(error):
                raise BrokenPipeError(errno.EPIPE, "stdout is closed") from None
            lines = error.args if isinstance(error, OptPrepError) else [str(error) or "out of memory"]
            say(f"Error: {lines[0]}")
            for line in lines[1:]:
                say(line)
            ctx.exit(getattr(error, "exit_code", 1))


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, prog_name="opt-prep")
def main() -> None:
    """Find the sentences that make two long documents match, ahead of training."""
