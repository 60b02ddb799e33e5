"""The `cofitor` command. Commands import the library when they run, so that `--help` is instant."""

import errno
import platform
import re
import sys
import warnings
from typing import Any

import click

from cofitor.cli import experiments, serving, training
from cofitor.errors import CofitorError

_FLAGS = {"num_threads": "threads", "random_state": "seed"}


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        def speak(message: object) -> str:
            command = self.commands[ctx.invoked_subcommand or ""]
            return _as_flags(str(message), {flag: one for one in command.params for flag in one.opts})

        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: click.echo(
                f"Warning: {speak(message)}", err=True
            )
            try:
                return super().invoke(ctx)
            except (CofitorError, MemoryError) as error:
                raise click.ClickException(speak(error) or "out of memory") from None
            except OSError as error:
                # This is how Windows reports a closed pipe. Click ends quietly on the usual error.
                if error.errno == errno.EINVAL and platform.system() == "Windows":
                    raise BrokenPipeError(errno.EPIPE, error.strerror) from None
                raise


def _as_flags(message: str, flags: dict[str, click.Parameter]) -> str:
    """Turn the Python options that a message suggests, such as `scale=(1, 10)`, into this command's."""

    def convert(found: re.Match[str]) -> str:
        flag = "--" + _FLAGS.get(found[1], found[1]).replace("_", "-")
        value = "" if getattr(flags.get(flag), "is_flag", False) else found[2] or ""
        value = value[1:-1].replace(",", "") if value.startswith("(") else value
        return f"{flag} {value}".rstrip() if flag in flags else found[0]

    return re.sub(
        r"""(?<![^ (])([a-z_]+)=("[^"]*"|'[^']*'|\([^)]*\)|-?[\d.]*\d|True|False)?""", convert, message
    )


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="cofitor")
def cofitor() -> None:
    """Top-N recommendations from (user, item, rating) data. Start with `cofitor demo`."""


for _command in (
    training.inspect,
    training.train,
    training.update,
    serving.recommend,
    serving.recommend_for,
    serving.similar,
    serving.explain,
    experiments.demo,
    experiments.evaluate,
    experiments.reproduce,
    experiments.bench,
):
    cofitor.add_command(_command)


def main() -> None:
    # An id that the terminal cannot show must not end the command.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    cofitor(prog_name="cofitor")
