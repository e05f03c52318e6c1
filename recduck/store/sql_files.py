"""The files of `sql/`, and the objects that they create."""

import re
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

_CREATE = re.compile(r"^create (?:or replace )?(table|view|macro) (\w+)(.*?);\n(comment on .*?';\n)?", re.M | re.S)


class Definition(NamedTuple):
    kind: str
    name: str
    body: str  # all that follows the name
    comment: str  # a whole statement, or nothing

    @property
    def key(self) -> tuple[bool, str]:
        """Tables and views share their names; macros have their own."""
        return self.kind == "macro", self.name

    def sql(self, temporary: bool = False) -> str:
        if temporary:
            return f"create or replace temp {self.kind} {self.name}{self.body};\n"
        return f"create or replace {self.kind} {self.name}{self.body};\n{self.comment}"


@cache
def read_sql_file(name: str) -> str:
    return (Path(import_module("recduck.sql").__path__[0]) / f"{name}.sql").read_text(encoding="utf-8")


def parse_definitions(sql: str) -> list[Definition]:
    return [Definition(*parts) for parts in _CREATE.findall(sql)]
