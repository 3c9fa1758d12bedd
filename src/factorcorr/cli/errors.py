"""Errors as one plain message and an exit status."""

import errno
import re
import signal
import threading
from typing import Any

import click

from factorcorr.core.errors import InfeasibleError, InputError

UNSOLVED, BAD_INPUT, INTERRUPTED = 1, 2, 130


class BadInput(click.ClickException):
    """An error in what the user gave, or in where the results should go."""

    exit_code = BAD_INPUT


class PlainErrors(click.Group):
    """A group whose commands end without a traceback on bad input, a full disk or Ctrl-C."""

    def invoke(self, ctx: click.Context) -> Any:
        """Run the command."""
        if threading.current_thread() is threading.main_thread():
            # Unwinding, which `kill` does not do by default, removes a half-written file.
            before = signal.signal(signal.SIGTERM, signal.default_int_handler)
            ctx.call_on_close(lambda: signal.signal(signal.SIGTERM, before))
        try:
            return super().invoke(ctx)
        except InfeasibleError as error:
            raise click.ClickException(self._in_options(ctx, error)) from None
        except (InputError, ImportError) as error:
            raise BadInput(self._in_options(ctx, error)) from None
        except MemoryError as error:
            raise BadInput(f"There is not enough memory. {error}".strip()) from None
        except OSError as error:
            if error.errno == errno.EPIPE:
                raise
            named = f"{error.filename}: " if error.filename else ""
            raise BadInput(f"{named}{str(error.strerror or error).rstrip('.')}.") from None
        except (KeyboardInterrupt, SystemError) as error:
            # An interrupt inside a compiled loop surfaces as the cause of a SystemError.
            if not _was_interrupt(error):
                raise
            click.echo("\nInterrupted.", err=True)
            ctx.exit(INTERRUPTED)

    def _in_options(self, ctx: click.Context, error: Exception) -> str:
        """Respell the Python keywords in a verb's message as the command's options."""
        command = self.commands[ctx.invoked_subcommand or ""]
        flags = {option.name: option.opts[-1] for option in command.params}

        def respelled(found: re.Match[str]) -> str:
            flag = flags.get(found[1])
            return found[0] if flag is None else f"{flag} {found[2] or ''}".strip()

        message = re.sub(r'\b(\w+)=(?:True|"(\w+)")', respelled, str(error))
        message = re.sub(r"^(\w+)()(?= (must|has|are|is) )", respelled, message)
        return re.sub(r"(^|(?<= of ))(known|matrix|data)\b(?! entr)", _the_file, message)


def _the_file(found: re.Match[str]) -> str:
    return "the file" if found.start() else "The file"


def _was_interrupt(error: BaseException | None) -> bool:
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__cause__ or error.__context__
    return error is not None
