"""Generate the synthetic film ratings from a fixed seed. Usage: generate.py [OUTPUT_DIRECTORY]

Each user has two preferred genres and one disliked genre, and mostly rates films of the preferred ones. A rating is the
user's genre affinity plus the film's quality and noise. The last `UNRATED_FILM_COUNT` films have no ratings.
"""

import csv
import random
import sys
from pathlib import Path

SEED = 7
USER_COUNT = 300
FILMS_PER_GENRE = 20
UNRATED_FILM_COUNT = 8
START_TIMESTAMP = 1_704_067_200  # 2024-01-01
SECONDS_PER_YEAR = 365 * 86_400

# Each genre's title adjectives and nouns.
TITLE_WORDS = {
    "Adventure": ("Lost Uncharted Golden Wild Farthest", "Compass Summit River Expedition"),
    "Comedy": ("Accidental Terrible Borrowed Upside-Down Reluctant", "Wedding Llama Holiday Roommate"),
    "Crime": ("Crooked Stolen Counterfeit Midnight Unmarked", "Alibi Ledger Witness Heist"),
    "Drama": ("Quiet Long Distant Unspoken Bitter", "Harbour Inheritance Winter Orchard"),
    "Family": ("Little Brave Magic Runaway Friendly", "Otter Treehouse Kite Dragon"),
    "Horror": ("Hollow Whispering Nameless Buried Pale", "Cellar Lodger Marsh Doll"),
    "Romance": ("Second Summer Secret Last Moonlit", "Letter Waltz Promise Postcard"),
    "Sci-Fi": ("Orbital Quantum Synthetic Frozen Ninth", "Colony Signal Android Nebula"),
}


def generate_films(rng: random.Random) -> list[dict]:
    films = []
    for genre, (adjectives, nouns) in TITLE_WORDS.items():
        titles = [f"The {adjective} {noun}" for adjective in adjectives.split() for noun in nouns.split()]
        for title in titles[:FILMS_PER_GENRE]:
            extra_genres = (
                [rng.choice([other for other in TITLE_WORDS if other != genre])] if rng.random() < 0.4 else []
            )
            films.append(
                {
                    "title": title,
                    "genres": [genre, *extra_genres],
                    "year": rng.randint(1985, 2024),
                    "price": rng.choice([2.99, 4.99, 7.99, 12.99]),
                    "quality": rng.gauss(0, 0.4),
                    "popularity": rng.lognormvariate(0, 0.6),
                }
            )
    rng.shuffle(films)
    return films


def generate_ratings(rng: random.Random, films: list[dict]) -> list[tuple[int, int, float, int]]:
    """Return rows of (user_id, item_id, rating, timestamp)."""
    rows = []
    for user in range(1, USER_COUNT + 1):
        first_genre, second_genre, disliked_genre = rng.sample(list(TITLE_WORDS), 3)
        genre_weights = {first_genre: 1.4, second_genre: 1.0, disliked_genre: -1.4}
        affinities = [sum(genre_weights.get(genre, 0) for genre in film["genres"]) for film in films]
        sampling_keys = [
            rng.random() ** (1 / (film["popularity"] * 6 ** max(affinity, 0)))
            for film, affinity in zip(films, affinities, strict=True)
        ]
        for index in sorted(range(len(films)), key=lambda index: -sampling_keys[index])[: rng.randint(12, 32)]:
            rating = round(2 * (2.8 + affinities[index] + films[index]["quality"] + rng.gauss(0, 0.4))) / 2
            rows.append(
                (user, index + 1, min(5.0, max(0.5, rating)), START_TIMESTAMP + rng.randrange(SECONDS_PER_YEAR))
            )
    return rows


def main(output_directory: Path) -> None:
    rng = random.Random(SEED)
    films = generate_films(rng)
    items = [
        (index + 1, film["title"], "|".join(film["genres"]), film["year"], film["price"])
        for index, film in enumerate(films)
    ]
    for name, header, rows in (
        ("items.csv", ("item_id", "title", "genres", "year", "price"), items),
        (
            "ratings.csv",
            ("user_id", "item_id", "rating", "timestamp"),
            generate_ratings(rng, films[:-UNRATED_FILM_COUNT]),
        ),
    ):
        with (output_directory / name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, lineterminator="\n").writerows([header, *rows])


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
