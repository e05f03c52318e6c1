"""Parse the arguments, run the command, and map its result or exception to an exit code."""

import inspect
import re
from contextvars import copy_context
from importlib import import_module
from typing import Annotated, Any, NamedTuple

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

from recduck import __version__
from recduck.commands.options import flatten_option_groups
from recduck.commands.render import print_note
from recduck.errors import RecduckError, UsageError
from recduck.messages import IN_TERMINAL


class _CommandLocation(NamedTuple):
    help_panel: str
    module_name: str


# Every command by name, in the order of `recduck --help`.
COMMANDS = {
    name: _CommandLocation(help_panel, module_name)
    for help_panel, module_name, names in [
        ("Load and train", "load", "load"),
        ("Load and train", "fit", "fit refit"),
        ("Recommend", "recommend", "recommend why similar-items bought-together audience similar-users"),
        ("Recommend", "recommend", "predict profile"),
        ("Recommend", "serve", "serve"),
        ("Edit data", "edit", "rate forget block unblock"),
        ("Evaluate", "evaluate", "evaluate reproduce"),
        ("Inspect", "inspect", "search info sql models"),
    ]
    for name in names.split()
}


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"recduck {__version__}")
        raise typer.Exit


def _declare_root_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Explainable recommendations from ratings or purchases, in one DuckDB file.

    Example: recduck recommend 1 --data data/sample
    """


def _split_help(function: object) -> dict[str, Any]:
    """Split the docstring of `function` into typer's `help` and `epilog`, so that the example follows the options."""
    description, marker, example = (inspect.getdoc(function) or "").partition("Example:")
    return {"help": description, "epilog": marker + example}


def _hide_flag_metavars(parameters: list[Any]) -> list[Any]:
    """Clear the metavar of each flag. Otherwise the help shows `--append <bool>`, as if it took a value."""
    for parameter in parameters:
        if isinstance(parameter, TyperOption) and parameter.is_flag:
            parameter.metavar = ""
    return parameters


class _Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _hide_flag_metavars(super().get_params(ctx))


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _hide_flag_metavars(super().get_params(ctx))

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Return the parts of the usage line. An explicit metavar already has its brackets, so none are added."""
        arguments = [argument for argument in self.params if isinstance(argument, TyperArgument)]
        return ["[OPTIONS]", *(argument.metavar or argument.get_usage_pieces(ctx)[0] for argument in arguments)]

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Treat a token as an option only if a letter follows its dashes, so that -71 and -1 are positional."""
        value_options = [option for option in self.params if isinstance(option, TyperOption) and not option.is_flag]
        value_counts = {name: option.nargs for option in value_options for name in option.opts}
        option_tokens, positional_tokens, remaining = [], [], list(args)
        while remaining and (token := remaining.pop(0)) != "--":
            if not re.match(r"--?[^\W\d]", token):
                positional_tokens.append(token)
            elif (value_count := value_counts.get(token, 0)) <= len(remaining):
                option_tokens += [token, *remaining[:value_count]]
                del remaining[:value_count]
            else:
                return super().parse_args(ctx, [token])  # raises the missing-value error
        return super().parse_args(ctx, [*option_tokens, "--", *positional_tokens, *remaining])


def build_app(command_name: str | None = None) -> typer.Typer:
    """Build the typer app. If `command_name` is a known command, register only that one, to reduce startup time."""
    app = typer.Typer(
        cls=_Group,
        add_completion=False,
        pretty_exceptions_enable=False,
        callback=_declare_root_options,
        **_split_help(_declare_root_options),
    )
    for name in [command_name] if command_name in COMMANDS else COMMANDS:
        help_panel, module_name = COMMANDS[name]
        function = getattr(import_module(f"recduck.commands.{module_name}"), name.replace("-", "_"))
        register = app.command(name, cls=_Command, rich_help_panel=help_panel, **_split_help(function))
        register(flatten_option_groups(function))
    return app


def _format_parse_error(error: typer.TyperException) -> str:
    """Return the message of `error` on one line, with the rejected value, which pydantic's messages omit."""
    message = " ".join(error.format_message().split())
    if get_validation_errors := getattr(error.__cause__, "errors", None):
        value = get_validation_errors()[0]["input"]
        message = message.replace(": Input ", f": {value!r} ", 1).replace(": Value error, ", ": ", 1)
        return message.split(", unable to parse")[0].removesuffix(".") + "."
    return message


def run_command(arguments: list[str]) -> int:
    """Run one command and return its exit code. A copied context keeps `IN_TERMINAL` from leaking to the caller."""
    return copy_context().run(_run_in_context, arguments or ["--help"])


def _run_in_context(arguments: list[str]) -> int:
    IN_TERMINAL.set(True)
    try:
        for argument in arguments:
            if any("\udc80" <= character <= "\udcff" for character in argument):
                value = argument.encode(errors="replace").decode()
                raise UsageError(f"argument '{value}' is not valid UTF-8; check the terminal encoding or file name")
        return build_app(arguments[0])(arguments, prog_name="recduck", standalone_mode=False) or 0
    except RecduckError as error:
        print_note(f"Error: {' '.join(error.message.splitlines())}")
        return 2 if isinstance(error, UsageError) else 1
    except typer.TyperException as error:
        command = f" {arguments[0]}" if arguments[0] in COMMANDS else ""
        print_note(f"Error: {_format_parse_error(error)} See `recduck{command} --help`.")
        return 2
    except SystemExit as system_exit:  # typer and rich both raise this on a closed pipe
        return 141 if isinstance(system_exit.__context__, BrokenPipeError) else int(system_exit.code or 0)
    except BrokenPipeError:
        return 141
    except OSError as error:
        path, cause = error.filename or "the output", error.strerror or error
        print_note(f"Error: I/O failed on {path}: {cause}; check the path, its permissions and the free disk space")
        return 1
