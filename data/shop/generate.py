"""Generate the synthetic shop orders from a fixed seed. Usage: generate.py [OUTPUT_DIRECTORY]

Each customer prefers two categories, plus one for their country, and reorders up to three consumables. Some products
add their complements to the order. 97% of orders have a postage line, and one in eight has no customer id.
The last day is written to a separate file, like a nightly export.
"""

import csv
import random
import sys
from datetime import datetime, timedelta
from pathlib import Path

SEED = 11
CUSTOMER_COUNT = 250
START_TIME, DAY_COUNT = datetime(2024, 1, 1), 182

# Each category's products. An asterisk marks a consumable.
CATEGORIES = {
    "Tea": "Cast Iron Teapot, Glass Teapot, Tea Strainer, Tea Cosy, Assam Tea*, Jasmine Tea*, Mint Tea*, Smoky Tea*",
    "Coffee": "Coffee Press, Coffee Grinder, Pour-Over Cone, Espresso Cups, Paper Filters*, Dark Beans*, Mild Beans*",
    "Baking": "Cake Tin, Cake Stand, Rolling Pin, Mixing Bowl, Piping Set, Baking Paper*, Vanilla Pods*, Sprinkles*",
    "Picnic": "Red Lunch Bag, Blue Lunch Bag, Spotted Lunch Bag, Striped Lunch Bag, Floral Lunch Bag, Ice Pack,"
    " Steel Flask, Picnic Rug, Wax Wraps*",
    "Garden": "Trowel, Watering Can, Clay Pots, Bird Feeder, Bird Seed*, Herb Seeds*, Garden Twine*",
    "Desk": "Fountain Pen, Desk Lamp, Letter Tray, Pencil Case, Blue Ink*, Dotted Notebook*, Envelopes*",
    "Home": "Brass Lantern, Wool Throw, Door Mat, Glass Vase, Soap Dish, Pillar Candles*, Olive Soap*",
}
COMPLEMENTS = {
    "Cast Iron Teapot": ["Tea Strainer", "Jasmine Tea"],
    "Glass Teapot": ["Tea Cosy"],
    "Pour-Over Cone": ["Paper Filters"],
    "Coffee Grinder": ["Dark Beans"],
    "Cake Tin": ["Baking Paper", "Mixing Bowl"],
    "Piping Set": ["Sprinkles"],
    "Bird Feeder": ["Bird Seed"],
    "Clay Pots": ["Herb Seeds", "Trowel"],
    "Fountain Pen": ["Blue Ink", "Dotted Notebook"],
    "Brass Lantern": ["Pillar Candles"],
    "Soap Dish": ["Olive Soap"],
    "Picnic Rug": ["Steel Flask"],
}
# Each country's preferred category, and its percentage of the customers.
COUNTRIES = {"UK": ("Tea", 60), "France": ("Baking", 20), "Germany": ("Garden", 19), "Iceland": ("Home", 1)}


def generate_products(rng: random.Random) -> dict[str, dict]:
    return {
        name.strip(" *"): {
            "sku": f"{category[:3].upper()}{index + 1}",
            "category": category,
            "brand": rng.choice(["Alder", "Birch", "Cedar", "Damson"]),
            "price": rng.randint(3, 8) if "*" in name else rng.randint(9, 40),
            "stock": 0 if rng.random() < 0.1 else rng.randint(5, 90),
            "is_consumable": "*" in name,
            "popularity": rng.lognormvariate(0, 0.3) * (2 if "Lunch Bag" in name else 1),
        }
        for category, names in CATEGORIES.items()
        for index, name in enumerate(names.split(","))
    }


def generate_order_lines(rng: random.Random, products: dict[str, dict]) -> list[tuple]:
    """Return rows of (order_id, order_date, customer_id, country, sku, quantity), in time order."""
    orders = []
    for customer in range(1, CUSTOMER_COUNT + 1):
        country = rng.choices(list(COUNTRIES), [share for _, share in COUNTRIES.values()])[0]
        category_weights = {COUNTRIES[country][0]: 6} | dict(
            zip(rng.sample(list(CATEGORIES), 2), (16, 10), strict=True)
        )
        product_weights = {
            name: product["popularity"] * category_weights.get(product["category"], 1)
            for name, product in products.items()
        }
        reorder_probabilities: dict[str, float] = {}
        for minute in sorted(rng.randrange(DAY_COUNT * 1440) for _ in range(rng.choice([1, 2, 3, 4, 6, 8, 12]))):
            names = rng.choices(list(product_weights), list(product_weights.values()), k=rng.randint(1, 2))
            names += [complement for name in names for complement in COMPLEMENTS.get(name, []) if rng.random() < 0.6]
            names += [name for name, probability in reorder_probabilities.items() if rng.random() < probability]
            for name in names:
                if not products[name]["is_consumable"]:
                    product_weights[name] /= 10
                elif len(reorder_probabilities) < 3:
                    reorder_probabilities.setdefault(name, rng.uniform(0.2, 0.8))
            skus = [products[name]["sku"] for name in dict.fromkeys(names)] + ["POST"] * (rng.random() < 0.97)
            orders.append((minute, "" if rng.random() < 1 / 8 else f"C{customer:03}", country, skus))
    return [
        (1000 + index, f"{START_TIME + timedelta(minutes=minute):%Y-%m-%d %H:%M}", customer, country, sku, quantity)
        for index, (minute, customer, country, skus) in enumerate(sorted(orders))
        for sku in skus
        for quantity in [1 if sku == "POST" else rng.choice([1, 1, 1, 2, 3])]
    ]


def main(output_directory: Path) -> None:
    rng = random.Random(SEED)
    products = generate_products(rng)
    lines, last_day = generate_order_lines(rng, products), f"{START_TIME + timedelta(days=DAY_COUNT - 1):%Y-%m-%d}"
    items = [
        (product["sku"], name, product["category"], product["brand"], product["price"], product["stock"])
        for name, product in products.items()
    ]
    items.append(("POST", "Postage", "", "", 4, 1))
    columns = ("order_id", "order_date", "customer_id", "country", "sku", "quantity")
    for name, header, rows in (
        ("items.csv", ("sku", "title", "genres", "brand", "price", "stock"), items),
        ("orders.csv", columns, [line for line in lines if line[1] < last_day]),
        ("nightly/today.csv", columns, [line for line in lines if line[1] >= last_day]),
    ):
        (output_directory / name).parent.mkdir(exist_ok=True)
        with (output_directory / name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, lineterminator="\n").writerows([header, *rows])


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
