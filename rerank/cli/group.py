"""The `rerank` command: finds its subcommands and turns errors into messages."""

import importlib
from typing import Any

import click

from rerank import __version__
from rerank.cli.terminal import printable
from rerank.errors import RerankError

# Each is a function of that name, in a module of that name.
_COMMANDS = (
    "index", "ask", "serve", "rank", "mcp", "evaluate", "changes", "tune",
    "info", "export", "delete", "encode", "train", "adapt", "classify", "pack",
)  # fmt: skip


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        return getattr(importlib.import_module(f"rerank.cli.{cmd_name}"), cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when a reader such as `head` stops early
        except (RerankError, OSError) as error:
            raise click.ClickException(printable(str(error))) from error


@click.group("rerank", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="rerank")
def main() -> None:
    """Re-rank search results, and answer questions from your documents."""
