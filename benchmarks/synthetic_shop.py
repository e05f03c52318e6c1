"""A seeded synthetic shop with the shape of the Online Retail data set, at any multiple of its size.

At scale 1 it has 540,000 order lines over one year, 4,000 products, and about 3,500 customers who have ordered. A
quarter of the lines have no customer, about a fifth of the others are reorders, and 2% are returns.
"""

from pathlib import Path

import duckdb
import numpy as np

_CUSTOMERS, _PRODUCTS, _LINES = 4372, 4070, 541_909
_LINES_PER_ORDER, _PRODUCTS_PER_CATEGORY = 21, 100
_START_TIME, _YEAR_SECONDS = 1_700_000_000, 365 * 86_400


def write_shop(directory: Path, scale: float, seed: int = 0) -> None:
    """Write orders.csv and items.csv to `directory`."""
    rng = np.random.default_rng(seed)
    customer_count, product_count, line_count = (round(size * scale) for size in (_CUSTOMERS, _PRODUCTS, _LINES))
    order_count, category_count = line_count // _LINES_PER_ORDER, max(1, product_count // _PRODUCTS_PER_CATEGORY)

    def draw_weighted(weights: np.ndarray, size: int) -> np.ndarray:
        return rng.choice(len(weights), size, p=weights / weights.sum())

    order_customers = draw_weighted(rng.lognormal(0, 1.1, customer_count), order_count)
    line_orders = np.sort(draw_weighted(rng.lognormal(0, 1, order_count), line_count))
    customers = order_customers[line_orders]
    # Half of the lines are from one of the customer's three categories, and the rest from any, by Zipf's law.
    preferred = rng.integers(category_count, size=(customer_count, 3))[customers, rng.integers(3, size=line_count)]
    in_category = preferred + category_count * draw_weighted(1 / np.arange(1, _PRODUCTS_PER_CATEGORY + 1), line_count)
    overall = draw_weighted(np.arange(1, product_count + 1) ** -0.6, line_count)
    products = np.where(rng.random(line_count) < 0.5, in_category % product_count, overall)
    lines = {
        "invoice": line_orders,
        "customer": np.where((rng.random(order_count) < 0.25)[line_orders], -1, customers),
        "product": products,
        "quantity": rng.geometric(0.2, line_count) * np.where(rng.random(line_count) < 0.02, -1, 1),
        "seconds": np.sort(rng.integers(_YEAR_SECONDS, size=order_count))[line_orders] + _START_TIME,
    }
    directory.mkdir(parents=True, exist_ok=True)
    with duckdb.connect() as connection:
        connection.execute("set enable_progress_bar = false")
        connection.register("lines", lines)
        connection.sql("""
            select invoice as order_id, nullif(customer, -1) as customer_id, 'P' || product as item_id, quantity,
                epoch_ms(seconds * 1000) as timestamp
            from lines
        """).write_csv(str(directory / "orders.csv"))
    syllables = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
    words = ["".join(rng.choice(syllables, rng.integers(2, 4))) for _ in range(product_count // 2)]
    title_words = draw_weighted(1 / np.arange(1, len(words) + 1), 4 * product_count).reshape(-1, 4)
    rows = (
        f"P{product},{' '.join(words[word] for word in [product % category_count, *title])},{rng.integers(1, 50)}\n"
        for product, title in enumerate(title_words)
    )
    (directory / "items.csv").write_text("item_id,title,price\n" + "".join(rows))
