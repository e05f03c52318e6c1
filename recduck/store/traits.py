"""Keep what is derived from the users' traits up to date."""

import uuid

from recduck.runtime.session import Session
from recduck.store.settings import write_settings


def update_trait_affinity(session: Session) -> None:
    """Learn the trait-genre affinities, unless some were loaded. Call it after a load or a fit, in its transaction."""
    has_traits = session.fetch_value("select exists (from user_traits) and exists (from item_genres)")
    write_settings(session, has_traits=has_traits or None, revision=uuid.uuid4().hex)
    session.con.execute("delete from recduck_learned_affinity")
    if has_traits and not session.fetch_rows("from trait_affinity limit 1"):
        session.con.execute("insert into recduck_learned_affinity from recduck_trait_deltas('recduck_stored_pairs')")
