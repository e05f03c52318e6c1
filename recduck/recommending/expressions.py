"""The user's SQL expressions on item columns, for --where and --boost: validate them, and find what they read."""

import json
from typing import Any

import duckdb

from recduck.errors import UsageError
from recduck.runtime.named_files import run_with_named_files
from recduck.runtime.session import Session
from recduck.store.cache import Source, cached
from recduck.store.snapshot import Snapshot

# The parser takes these for column names.
_TIME_KEYWORDS = {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}


def build_item_query(session: Session, columns: str, condition: str, expression: str, requirement: str) -> str:
    """Return a query on the catalog that has `expression` at the `{}` of `columns` or `condition`.

    If it does not bind, the error message starts with `requirement`.
    """
    columns, condition = (template.format(f"{expression}\n") for template in (columns, condition))
    query = f"""
        select {columns} from (
            from (select item_id from recduck_stored_catalog) left join items using (item_id)
        ) as items
        where {condition}"""

    def bind_query(query: str, _: object) -> str:
        session.con.sql(query)
        return query

    try:
        duckdb.SQLExpression(expression)  # raises unless it is exactly one expression
        return run_with_named_files(session, bind_query, query)
    except duckdb.PermissionException:
        raise
    except duckdb.Error as error:
        names = ", ".join(session.fetch_result("from items limit 0").columns)
        raise UsageError(f"{requirement} on the item's columns ({names}): {str(error).splitlines()[0]}") from None


def find_expression_sources(snapshot: Snapshot, expression: str) -> Source | None:
    """Return the parts of the database that `expression` reads, from DuckDB's parse tree.

    Return None if its value can change without a write: it reads the time, a file or a view, or is random.
    """
    nodes: list[dict[str, Any]] = []
    tree = snapshot.fetch_value("select json_serialize_sql(?::varchar)", f"select ({expression}\n)")
    json.loads(tree, object_hook=nodes.append)
    functions = {node["function_name"].lower() for node in nodes if "function_name" in node}
    columns = {node["column_names"][-1].lower() for node in nodes if node.get("column_names")}
    tables = {
        (node["schema_name"].lower() or "main", node["table_name"].lower())
        for node in nodes
        if node.get("type") == "BASE_TABLE"
    }
    if nodes[-1]["error"] or columns & _TIME_KEYWORDS or any("sample_size" in node for node in nodes):
        return None
    if (functions and functions & _list_volatile_functions(snapshot)) or (tables and tables - _list_tables(snapshot)):
        return None
    if not tables:
        return Source.CATALOG
    return Source.USER_TABLES | (Source.ALL_DATA if ("main", "incoming") in tables else Source.CATALOG)


@cached(Source.USER_TABLES)
def _list_volatile_functions(snapshot: Snapshot) -> set[str]:
    """Table functions and the user's own macros count too, because they can read or call anything."""
    rows = snapshot.fetch_rows("""
        select lower(function_name) from duckdb_functions()
        where stability <> 'CONSISTENT' or function_type in ('table', 'table_macro') or not internal
            or contains(lower(macro_definition), 'current_')
    """)
    return {name for (name,) in rows}


@cached(Source.USER_TABLES)
def _list_tables(snapshot: Snapshot) -> set[tuple[str, str]]:
    query = "select lower(schema_name), lower(table_name) from duckdb_tables() where database_name = current_database()"
    return set(snapshot.fetch_rows(query))
