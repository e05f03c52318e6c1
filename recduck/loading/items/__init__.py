"""Read the item catalog: titles, genres, tags and attributes."""
