"""Install the tables, views and macros of `sql/`, and keep a file's views and macros up to date."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import duckdb

from recduck.errors import RecduckError
from recduck.runtime.quoting import quote_identifier
from recduck.runtime.session import Session
from recduck.store import incoming, migrations, template
from recduck.store.settings import build_all_constants_sql, read_raw_settings, write_settings
from recduck.store.sql_files import Definition, parse_definitions, read_sql_file
from recduck.store.statistics import choose_fallback_model

FORMAT_VERSION = 2
type Objects = dict[tuple[bool, str], str]  # the kind of each, by its `Definition.key`

# In the order of their dependencies.
_FILES = ("merge", "pending_events", "reference_time", "overlay", "catalog", "writing", "statistics", "checksums")
VIEWS = ("views/ratings", "views/co_rating", "views/genre_affinity")


@dataclass(frozen=True)
class Schema:
    """The store knows no model, so the SQL that serves them is handed to it."""

    models_sql: str
    fitted_sql: Callable[[str | None], str]  # what depends on the fitted model, given its spec
    serving_sql: str  # what reads those two

    def install(self, session: Session) -> None:
        """In a file, this needs an open transaction."""
        if session.path is not None:
            taken = _objects(session)
            for key in sorted(self._keys() & taken.keys()):
                raise RecduckError(
                    f"{session.path} has its own {taken[key]} '{key[1]}', a name that recduck needs; rename it, or use"
                    " another --db"
                )
        template.copy_into(session, self._checksum(), self._create)

    def _create(self, session: Session) -> None:
        session.con.execute(read_sql_file("store/tables"))
        incoming.create_incoming_table(session)
        write_settings(session, format_version=FORMAT_VERSION)
        self._define(session, {})

    def open(self, session: Session, read_only: bool) -> None:
        """Bring the views and macros up to date. A file of an older format is left as it is, and needs `migrate`."""
        settings = read_raw_settings(session)
        version = settings.get("format_version")
        if version in migrations.OLD_FORMATS:
            return
        if version != str(FORMAT_VERSION):
            raise RecduckError(
                f"{session.path} has format {version}, and this recduck reads up to format {FORMAT_VERSION};"
                " upgrade recduck to open this newer file"
            )
        is_current = settings.get("definitions") == self._checksum()
        if read_only and not is_current:  # temporary views and macros shadow those of the file
            definitions = self._free(session, _theirs(session, settings)[1])
            session.con.execute("".join(definition.sql(temporary=True) for definition in definitions))
        # A writer also restores dropped objects. Readers skip that check, which takes longer than a request.
        elif not read_only and not (is_current and self._keys() <= _objects(session).keys()):
            with session.begin_transaction():
                self._define(session, self._drop_installed(session))

    def migrate(self, session: Session) -> None:
        """Migrate a file of an older format in one transaction. A file of the current format is left as it is."""
        with session.begin_transaction():
            if has_old_format(session):
                taken = self._drop_installed(session)
                migrations.migrate_tables(session)
                write_settings(session, format_version=FORMAT_VERSION)
                self._define(session, taken)
                write_settings(session, filler=choose_fallback_model(session))  # format 1 had no such setting

    def refresh(self, session: Session) -> None:
        """After the fitted model has changed."""
        session.con.execute("".join(each.sql() for each in parse_definitions(self._fitted(read_raw_settings(session)))))

    def _fitted(self, settings: dict[str, str]) -> str:
        return self.fitted_sql(settings.get("model"))

    def _definitions(self, settings: dict[str, str], kinds: dict[str, str]) -> list[Definition]:
        store = "".join(read_sql_file(f"store/{name}") for name in _FILES)
        constants = build_all_constants_sql(settings) + incoming.build_meaning_macro(kinds)
        return parse_definitions(
            constants + store + self.models_sql + self._fitted(settings) + self.serving_sql + _views()
        )

    def _keys(self) -> set[tuple[bool, str]]:
        tables = parse_definitions(read_sql_file("store/tables") + read_sql_file("store/incoming"))
        return {each.key for each in [*tables, *self._definitions({}, {})]}

    def _checksum(self) -> str:
        texts = [read_sql_file(f"store/{name}") for name in ("tables", "incoming", *_FILES)]
        texts += [
            build_all_constants_sql({}),
            incoming.build_meaning_macro({}),
            self.models_sql,
            self.fitted_sql(None),
            self.serving_sql,
            _views(),
        ]
        return f"{zlib.crc32(''.join(texts).encode()):08x}"

    def _free(self, session: Session, taken: Objects) -> list[Definition]:
        """Where a user's own object has one of our public names, theirs stays."""
        wanted = self._definitions(read_raw_settings(session), incoming.read_kinds(session))
        return [each for each in wanted if each.key not in taken or each.name.startswith("recduck_")]

    def _define(self, session: Session, taken: Objects) -> None:
        free = self._free(session, taken)
        session.con.execute("".join(each.sql() for each in free))
        write_settings(session, definitions=self._checksum(), objects=" ".join(sorted(each.name for each in free)))

    def _drop_installed(self, session: Session) -> Objects:
        ours, theirs = _theirs(session, read_raw_settings(session))
        session.con.execute("".join(f"drop {kind} {quote_identifier(name)};" for (_, name), kind in ours.items()))
        return theirs


def get_reserved_names() -> set[str]:
    """Of the public tables and views."""
    return {
        each.name
        for name in ("store/tables", "store/incoming", *VIEWS)
        for each in parse_definitions(read_sql_file(name))
    }


def has_old_format(session: Session) -> bool:
    return read_raw_settings(session).get("format_version") in migrations.OLD_FORMATS


def is_recduck_database(session: Session) -> bool:
    try:
        session.con.sql("select 1 from main.settings, main.recduck_rows")  # far quicker than listing the catalog
    except duckdb.CatalogException:
        return False
    return True


def _views() -> str:
    return "".join(map(read_sql_file, VIEWS))


def _theirs(session: Session, settings: dict[str, str]) -> tuple[Objects, Objects]:
    """The views and macros that recduck installed in a file, and all its other objects."""
    installed, found = settings.get("objects", "").split(), _objects(session)
    ours = {key: kind for key, kind in found.items() if key[1] in installed and kind != "table"}
    return ours, {key: kind for key, kind in found.items() if key not in ours}


def _objects(session: Session) -> Objects:
    rows = session.fetch_rows("""
        select distinct kind, lower(name) from (
            select 'table' as kind, table_name as name, database_name, schema_name from duckdb_tables()
            union all select 'view', view_name, database_name, schema_name from duckdb_views()
            union all select if(function_type = 'macro', 'macro', 'macro table'), function_name, database_name,
                schema_name from duckdb_functions() where not internal
        ) where database_name = current_database() and schema_name = 'main'
    """)
    return {(kind.startswith("macro"), name): kind for kind, name in rows}
