"""Read events: ratings, purchases, views and other interactions."""
