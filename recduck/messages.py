"""Convert the command-line options in a message (`--new-user`) to Python keyword arguments (`new_user=True`)."""

import re
from contextvars import ContextVar

IN_TERMINAL = ContextVar("IN_TERMINAL", default=False)

# The options that take no value.
FLAGS = {
    *("adopt", "again", "append", "dry-run", "fill", "header", "include-seen", "items-header", "new-item"),
    *("new-items", "new-user", "replace", "replace-all", "skip-bad-rows", "write"),
}
# The options that have no keyword argument of the same name.
_PYTHON_EQUIVALENTS = {"all": "recommend_all()", "db": "path", "data": "load()", "format": "format"}

_QUOTED = r"""(?<!\w)'.*?'(?!\w)|(?<!\w)".*?"(?!\w)"""  # quoted user input, which is left unchanged
_NUMBER = r"-?\d+(?:\.\d+)?(?![\w.]\w)"
# An option's value: one or two numbers, a placeholder, KIND=MEANING, or a member of an option's enumeration.
_VALUE = (
    rf"{_NUMBER}(?: {_NUMBER})?|LOW HIGH|[A-Z]{{2,}}\b(?!=)|\S+=\w+"
    r"|(?:wide|baskets|sequences|skip|add|none|point|comma|dmy|mdy|ymd|random|time|last)\b(?:\|\w+)*"
)
_OPTION = re.compile(rf"{_QUOTED}|(?<![\w/.-])--([a-z]+(?:-[a-z]+)*)(?![\w-])(?: ({_VALUE}))?")
_COMMAND = re.compile(rf"{_QUOTED}|`(?:recduck )?([a-z]+(?:-[a-z]+)*)((?: [^`]*)?)`")


def format_message(message: str) -> str:
    """Return `message` unchanged on the command line, and in Python syntax elsewhere."""
    return message if IN_TERMINAL.get() else format_for_python(message)


def format_for_python(message: str) -> str:
    """Rewrite the options in `message` as keyword arguments, and its backquoted commands as method calls."""
    return _OPTION.sub(_format_keyword, _COMMAND.sub(_format_method_call, message))


def _format_keyword(match: re.Match[str]) -> str:
    name, value = match[1], match[2]
    if name is None:
        return match[0]
    trailing_text = f" {value}" if value else ""
    if name.removeprefix("no-") in FLAGS:
        return f"{name.removeprefix('no-').replace('-', '_')}={not name.startswith('no-')}{trailing_text}"
    if name in _PYTHON_EQUIVALENTS:
        return _PYTHON_EQUIVALENTS[name] + trailing_text
    return f"{name.replace('-', '_')}={_format_literal(value) if value else ''}"


def _format_literal(value: str) -> str:
    if " " in value:
        return f"({value.replace(' ', ', ')})"
    if "=" in value:
        return "{{{!r}: {!r}}}".format(*value.rsplit("=", 1))
    return value if value.isupper() or re.fullmatch(_NUMBER, value) else " or ".join(map(repr, value.split("|")))


def _format_method_call(match: re.Match[str]) -> str:
    """Rewrite a command such as `recduck fit --model ease` as `db.fit(model='ease')`."""
    if match[1] is None or not (match[0].startswith("`recduck ") or " --" in match[2]):
        return match[0]
    positional, *options = (part.strip() for part in match[2].split(" --"))
    method, arguments = match[1].replace("-", "_"), [positional] if positional else []
    for name, _, value in (option.partition(" ") for option in options):
        if name == "all":
            method += "_all"
        else:
            arguments.append(
                format_for_python(f"--{name}")
                + (_format_literal(value) if value.isupper() else repr(value) * bool(value))
            )
    return f"`db.{method}({', '.join(arguments)})`"
