"""Every model in plain Python, as slow and as close to its definition as it can be. It shares no code with recduck."""

import re
from collections import Counter, defaultdict, namedtuple
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from math import asinh, ceil, exp, floor, log, sqrt
from statistics import correlation, fmean

Event = namedtuple("Event", "user item rating amount day kind", defaults=(None, None, None, None))
INTEREST = 0.25


@dataclass
class Data:
    events: list
    genres: dict = field(default_factory=dict)  # {item: {genre: weight}} for every listed item
    scale: tuple = (1, 5)

    @cached_property
    def history(self):
        """Each pair's events, oldest first; in file order where times tie."""
        found = defaultdict(list)
        for event in sorted(self.events, key=lambda event: event.day or 0):
            found[event.user, event.item].append(event)
        return dict(found)

    @cached_property
    def ratings(self):
        return {pair: e.rating for pair, events in self.history.items() for e in events if e.rating is not None}

    @cached_property
    def amounts(self):
        given = {
            pair: [e.amount for e in events if e.amount is not None and e.kind != "view"]
            for pair, events in self.history.items()
        }
        return {pair: sum(amounts) for pair, amounts in given.items() if amounts}

    @cached_property
    def rho(self):
        """The distance of every pair that is more than only seen."""
        if self.ratings:
            return {pair: self.distance(rating) for pair, rating in self.ratings.items()}
        last_words = {
            pair: "purchase" if (e.amount or 0) < 0 < self.amounts.get(pair, 0) else e.kind  # a return of only some
            for pair, events in self.history.items()
            for e in events
            if e.kind != "view"
        }
        return {
            pair: 1 if word == "dislike" else 0
            for pair, word in last_words.items()
            if word == "dislike" or self.amounts.get(pair, 1) > 0
        }

    @cached_property
    def interests(self):
        return {pair for pair, events in self.history.items() if all(e.kind == "view" for e in events)}

    @cached_property
    def shunned(self):
        """Items with dislikes and no likes."""
        return {item for _, item in self.rho.keys() - self.likes} - {item for _, item in self.likes}

    @cached_property
    def filler(self):
        if not self.has_times:
            return "popular"
        last_likes = [
            max(self.liked_on(user, item) for item in self.liked(user)) for user in self.users if self.liked(user)
        ]
        recent = sum(0.5 ** ((self.newest - day) / 7) for day in last_likes)
        return "trending" if recent >= min(50, len(self.users) / 4) else "popular"

    def votes(self, user):
        return dict.fromkeys(self.liked(user), 1) | {i: INTEREST for u, i in self.interests if u == user}

    def hidden(self, user):
        return {item for item in self.seen(user) if (user, item) not in self.interests}

    @cached_property
    def likes(self):
        return {pair for pair, rho in self.rho.items() if round(rho, 9) <= 0.3}

    @cached_property
    def users(self):
        return sorted({event.user for event in self.events})

    @cached_property
    def items(self):
        return sorted({event.item for event in self.events} | set(self.genres))

    @cached_property
    def all_genres(self):
        return sorted({genre for weights in self.genres.values() for genre in weights})

    @property
    def has_times(self):
        return len({event.day for event in self.events} - {None}) > 1

    @property
    def newest(self):
        return max(event.day for event in self.events)

    def distance(self, rating):
        low, high = self.scale
        return (high - rating) / (high - min(0, low))

    def rating_at(self, distance):
        low, high = self.scale
        return high - distance * (high - min(0, low))

    def seen(self, user):
        return {i for u, i in self.history if u == user}

    def seen_by(self, item):
        return {u for u, i in self.history if i == item}

    def liked(self, user):
        return {i for u, i in self.likes if u == user}

    def liked_by(self, item):
        return {u for u, i in self.likes if i == item}

    def rated(self, user):
        return {i: rating for (u, i), rating in self.ratings.items() if u == user}

    def liked_on(self, user, item):
        """The day of the pair's last rating or purchase."""
        events = self.history[user, item]
        if self.ratings:
            return max(e.day for e in events if e.rating is not None)
        bought = [e.day for e in events if (e.amount is None or e.amount > 0) and e.kind != "view"]
        return max(bought or [e.day for e in events])

    def vector(self, item):
        return [self.genres.get(item, {}).get(genre, 0) for genre in self.all_genres]


def nearest(similarities, k):
    positive = [(key, value) for key, value in similarities.items() if value > 0]
    return dict(sorted(positive, key=lambda pair: (-round(pair[1], 9), pair[0]))[:k])


def ordered(data, scores):
    return sorted(scores.items(), key=lambda pair: (-round(pair[1], 9), -len(data.liked_by(pair[0])), pair[0]))


def user_similarities(data, seen, user=None, iif=False):
    def weight(item):
        return 1 / log(1 + len(data.seen_by(item))) if iif else 1

    return {
        other: sum(map(weight, seen & data.seen(other))) / sqrt(len(seen) * len(data.seen(other)))
        for other in data.users
        if other != user and seen & data.seen(other)
    }


def item_similarities(data, item, iuf=False, shrink=0):
    def weight(user):
        return 1 / log(1 + len(data.seen(user))) if iuf else 1

    users = data.seen_by(item)
    return {
        other: sum(map(weight, users & data.seen_by(other))) / (sqrt(len(users) * len(data.seen_by(other))) + shrink)
        for other in data.items
        if other != item and users & data.seen_by(other)
    }


def popular(data):
    return {item: len(data.liked_by(item)) for item in data.items}


def trending(data, half_life=7):
    return {
        item: sum(0.5 ** ((data.newest - data.liked_on(user, item)) / half_life) for user in data.liked_by(item))
        for item in data.items
    }


def inverse(matrix):
    """Gauss-Jordan. A positive definite matrix needs no pivoting."""
    size = len(matrix)
    rows = [[*row, *(float(at == column) for column in range(size))] for at, row in enumerate(matrix)]
    for at in range(size):
        rows[at] = [value / rows[at][at] for value in rows[at]]
        for other in set(range(size)) - {at}:
            rows[other] = [value - rows[other][at] * pivot for value, pivot in zip(rows[other], rows[at], strict=True)]
    return [row[size:] for row in rows]


def ease_weights(data, l2=300, k=500, damping=0, pop_l2=0, beta=0):
    fans = {item: data.liked_by(item) for item in data.items if data.liked_by(item)}
    links = {user: len(data.liked(user)) ** -damping for user, _ in data.likes}
    mean = fmean([links[user] for user, _ in data.likes] or [1])

    def gram(i, j):
        return sum(links[user] / mean for user in fans[i] & fans[j]) + (l2 + pop_l2 * len(fans[i])) * (i == j)

    p = inverse([[gram(i, j) for j in fans] for i in fans])
    weights = {}
    for a, i in enumerate(fans):
        row = {j: -p[a][b] / p[b][b] for b, j in enumerate(fans) if a != b}
        kept = nearest({j: abs(weight) for j, weight in row.items()}, k)
        weights[i] = {j: row[j] * (len(fans[i]) / len(fans[j])) ** beta for j in kept}
    return weights


def rp3beta_weights(data, k=150, alpha=1, beta=0.5):
    def walk(i, j):
        steps = [1 / len(data.liked_by(i)) / len(data.liked(user)) for user in data.liked_by(i) & data.liked_by(j)]
        return sum(step**alpha for step in steps) / len(data.liked_by(j)) ** beta

    liked = [item for item in data.items if data.liked_by(item)]
    return {i: nearest({j: walk(i, j) for j in liked if j != i}, k) for i in liked}


def item_weights(data, name, **options):
    if name == "ease":
        return ease_weights(data, **options)
    if name == "rp3beta":
        return rp3beta_weights(data, **options)
    k = options.pop("k", 10)
    return {item: nearest(item_similarities(data, item, name == "item-iuf", **options), k) for item in data.items}


def history_weights(data, user, half_life):
    days = {item: data.liked_on(user, item) for item in data.votes(user)}
    now = min(data.newest, max(days.values(), default=0) + 10 * half_life)
    return {item: data.votes(user)[item] * 0.5 ** ((now - day) / half_life) for item, day in days.items()}


MIX = {"ease.overall": 1, "together.overall": 0.3, "next.recent": 0.5, "next.latest": 0.4, "prev.overall": 0.2}
MIX |= {"same.latest": 0.3, "hop.recent": 0.1, "alike.overall": 0.2, "genre.latest": 0.1, "interest.recent": 0.5}
MIX |= {"prior.0": 0.1, "prior.3": 0.05, "lift.0": -0.2, "lift.14": 0.3, "own.times": 0.7, "own.rate": 1.5}
WAYS = ("overall", "recent", "latest")


def steps(data, user):
    """The user's votes as {item: strength}, one such for each step, the newest first."""
    votes = data.votes(user)
    days = {item: data.liked_on(user, item) if data.has_times else 0 for item in votes}
    return [{i: votes[i] for i in votes if days[i] == day} for day in sorted(set(days.values()), reverse=True)]


def times(data, user, item):
    return sum((e.amount is None or e.amount > 0) and e.kind in (None, "purchase") for e in data.history[user, item])


def signals(data):
    """{name: {(i, j): value}}, on data so small that no table is cut."""
    voters = Counter(item for user in data.users for item in data.votes(user))
    found = defaultdict(lambda: defaultdict(float))

    def add(name, first, second, share):
        for (i, a), (j, b) in product(first.items(), second.items()):
            if i != j:
                found[name][i, j] += share * a * b / sqrt((voters[i] + 2) * (voters[j] + 2))

    for user in data.users:
        if own := dict.fromkeys(data.votes(user), 1):
            add("together", own, data.votes(user), len(own) ** -0.5)
        for (a, older), (b, newer) in product(enumerate(steps(data, user) * data.has_times), repeat=2):
            if 0 <= a - b <= 5:
                add("next" if a > b else "same", older, newer, 0.6 ** max(a - b - 1, 0) / sqrt(len(older) * len(newer)))
    found["prev"] = {(j, i): value for (i, j), value in found["next"].items()}
    near = Counter(found["next"]) + Counter(found["prev"]) + Counter(found["same"]) or found["together"]
    for ((i, via), a), ((start, j), b) in product(near.items(), repeat=2):
        if via == start and i != j:
            found["hop"][i, j] += a * b
    tables = {name: {pair: sqrt(value) for pair, value in table.items()} for name, table in found.items()}
    ease = ease_weights(data, damping=0.5, l2=200, pop_l2=1, beta=0.15)
    for name, rows in (("ease", ease), ("alike", likeness(terms(data))), ("genre", likeness(terms(data, False)))):
        tables[name] = {(i, j): value for i, row in rows.items() for j, value in row.items()}
    tables["interest"] = {(item, item): 1 for item in data.items if data.interests}

    def scaled(table):
        best = {i: max(abs(value) for (row, _), value in table.items() if row == i) for i, _ in table}
        typical = fmean(best.values(), [1 + len(data.liked_by(i)) for i in best])
        return {pair: value / typical for pair, value in table.items()}

    return {name: scaled(table) for name, table in tables.items() if table}


def fame(data, days):
    votes, voters = defaultdict(float), [user for user in data.users if data.votes(user)]
    if days and voters:
        idle = sorted(data.newest - max(data.liked_on(user, item) for item in data.votes(user)) for user in voters)
        now = data.newest - floor(idle[ceil(min(50, len(voters) / 4)) - 1])
    for user in voters:
        for item, vote in data.votes(user).items():
            votes[item] += vote * 0.5 ** (max(now - data.liked_on(user, item), 0) / days if days else 0)
    return defaultdict(float, {item: asinh(4 * value / fmean(votes.values())) for item, value in votes.items()})


def blend(data, mix, user=None, basket=()):
    c, tables = defaultdict(float, mix), signals(data)
    famed = {days: fame(data, days) for days in ((0, 3, 14, 60) if data.has_times else (0,))}

    def link(i, j, ways, names=tables):
        return sum(c[f"{name}.{way}"] * tables.get(name, {}).get((i, j), 0) for name in names for way in ways)

    def steady(total, j):
        return max(total, 0) * exp(sum(c[f"lift.{days}"] for days in famed) * famed[0][j])

    def trusted(i, j):
        votes, described = (
            sum(data.votes(voter).get(j, 0) for voter in data.users),
            link(i, j, WAYS, ["alike", "genre"]),
        )
        return described + (link(i, j, WAYS) - described) * votes / (votes + 5)

    if basket:
        return {j: sum(steady(trusted(i, j), j) for i in basket) / sqrt(len(basket)) for j in data.items}
    taken = steps(data, user)
    ballots = {
        "overall": data.votes(user),
        "recent": {i: vote * 0.7**ago for ago, step in enumerate(taken[:12]) for i, vote in step.items()},
        "latest": taken[0] if taken else {},
    }
    sizes = {way: sqrt(max(sum(votes.values()), 1)) for way, votes in ballots.items()}
    disliked = [i for u, i in data.rho.keys() - data.likes if u == user]
    found = {}
    for j in data.items:
        linked = sum(vote * link(i, j, [way]) / sizes[way] for way in WAYS for i, vote in ballots[way].items())
        prior = sum(c[f"prior.{days}"] * famed[days][j] for days in famed) * bool(taken)
        found[j] = (linked + prior) * exp(sum(c[f"lift.{days}"] * famed[days][j] for days in famed))
        found[j] -= sum(0.1 * steady(link(i, j, WAYS), j) for i in disliked) / sizes["overall"]
        if j in data.liked(user):
            counts = [times(data, fan, j) for fan in data.liked_by(j)]
            rate = (sum(counts) - len(counts) + 1) / (sum(counts) + 5)
            most = max(len(taken), *(times(data, user, i) for i in data.liked(user)))
            found[j] += times(data, user, j) / sqrt(most) * (c["own.times"] + c["own.rate"] * rate)
    return found


def hamming(a, b):
    return fmean(abs(x - y) for x, y in zip(a, b, strict=True))


def cosine(a, b):
    norms = sqrt(sum(x * x for x in a) * sum(y * y for y in b))
    return sum(x * y for x, y in zip(a, b, strict=True)) / norms if round(norms, 9) else 0


def pearson(a, b):
    return cosine([x - fmean(a) for x in a], [y - fmean(b) for y in b])


def genre_similarities(data, item, name, epsilon=0.1, radius=0):
    others = [other for other in data.items if other != item and data.genres.get(other) and data.genres.get(item)]
    if name == "genre-cosine":
        found, limit = {other: cosine(data.vector(item), data.vector(other)) for other in others}, epsilon
    else:
        found, limit = {other: 1 - hamming(data.vector(item), data.vector(other)) for other in others}, radius
    return {other: value for other, value in found.items() if round(1 - value, 9) <= limit}


def terms(data, with_titles=True):
    """{item: {term: degree}}. Tests give each listed item the title "Item <id>"."""
    return {
        item: dict.fromkeys(re.findall(r"\w\w+", f"item {item}" * with_titles), 1) | genres
        for item, genres in data.genres.items()
    }


def likeness(had):
    """{item: {other: the cosine of their TF-IDF}}, where it is above 0."""
    having = Counter(term for own in had.values() for term in own)
    size = sum(map(bool, had.values()))
    vectors = {i: [own.get(term, 0) * log((1 + size) / n) for term, n in having.items()] for i, own in had.items()}
    return {i: {j: x for j in had if j != i and (x := cosine(vectors[i], vectors[j]))} for i in had}


def alike(data, votes):
    had = terms(data)
    having = Counter(term for own in had.values() for term in own)

    def match(a, b):
        return sum(a[term] * b[term] / (having[term] + 20) for term in a.keys() & b) / (len(a) * len(b)) ** 0.25

    return {j: sum(vote * match(had[i], had[j]) for i, vote in votes.items() if i in had) for j in had}


def distances(data, user):
    return {i: rho for (u, i), rho in data.rho.items() if u == user}


def affinity(data, rho, epsilon=0.3, floor=0):
    """{genre: (likes, dislikes, delta_c)} for the genres of the items in `rho`."""
    found = {}
    for genre in data.all_genres:
        if votes := [round(rho[item], 9) <= epsilon for item in rho if genre in data.genres.get(item, {})]:
            delta = (votes.count(True) - votes.count(False)) / len(rho)
            found[genre] = (votes.count(True), votes.count(False), floor if delta < 0 else delta)
    return found


def taste(data, rho, name, epsilon=0.1):
    deltas = affinity(data, rho, epsilon, 0.0001) if name == "fuzzy-paper" else affinity(data, rho)
    nu = [
        max((min(deltas[genre][2], 1 - rho[item]) for item in rho if genre in data.genres.get(item, {})), default=0)
        for genre in data.all_genres
    ]
    if name == "fuzzy-paper":
        return nu
    if not any(nu):  # a harsh rater: only their favourites count
        favourites = [item for item in rho if round(rho[item], 9) <= 0.3]
        favourites = favourites or [item for item in rho if round(rho[item] - fmean(rho.values()), 9) < 0]
        having = [[item for item in favourites if genre in data.genres.get(item, {})] for genre in data.all_genres]
        nu = [max((min(len(items) / len(rho), 1 - rho[item]) for item in items), default=0) for items in having]
    return [value / max(nu) for value in nu] if any(nu) else None


def fuzzy_distances(data, rho, name, **options):
    nu = taste(data, rho, name, **options)
    return {item: hamming(nu, data.vector(item)) for item in data.items if nu and data.genres.get(item)}


def parse(spec):
    name, _, listed = spec.partition(":")
    options = dict(part.split("=") for part in listed.split(",") if part)
    return name, {key: {"k": int, "over": str}.get(key, float)(value) for key, value in options.items()}


def scores(data, spec, user=None, basket=()):
    """Every positive score, seen items included."""
    name, options = parse(spec)
    freshness = options.pop("freshness", 0)
    seen, liked = set(basket) or data.seen(user), dict.fromkeys(basket, 1) or data.votes(user)
    found = defaultdict(float)
    if name in ("popular", "trending"):
        found = popular(data) if name == "popular" else trending(data, **options)
    elif name in ("user-cf", "user-iif"):
        neighbours = nearest(user_similarities(data, seen, user, name == "user-iif"), options.get("k", 80))
        for other, similarity in neighbours.items():
            for item, vote in data.votes(other).items():
                found[item] += similarity * vote
    elif name in ("fuzzy", "fuzzy-paper"):
        within = options.pop("within", 1)
        rho = dict.fromkeys(basket, 0) or distances(data, user)
        found = {i: 1 - d for i, d in fuzzy_distances(data, rho, name, **options).items() if round(d, 9) <= within}
        near = {
            i: (x * (1 + len(data.liked_by(i)))) ** (1 / 3) for i, x in alike(data, liked).items() if data.genres[i]
        }
        if name == "fuzzy" and any(near.values()):
            found = {item: score * (1 - 2e-7 * (1 - near[item] / max(near.values()))) for item, score in found.items()}
    elif name == "alike":
        found = alike(data, liked)
    elif name in ("fuzzy-item", "genre-cosine"):
        for item, vote in liked.items():
            found[item] += vote * bool(data.genres.get(item))
            for other, value in genre_similarities(data, item, name, **options).items():
                found[other] += vote * value
    else:
        half_life, min_likes = options.pop("half_life", 0), options.pop("min_likes", 0)
        votes = history_weights(data, user, half_life) if half_life and not basket else liked
        weights = item_weights(data, name, **options)
        for item, vote in votes.items():
            for other, weight in weights.get(item, {}).items():
                found[other] += vote * weight * (len(data.liked_by(other)) >= min_likes)
    if freshness:
        recent, likes = trending(data), popular(data)
        found = {item: score * (recent[item] / (likes[item] + 5)) ** freshness for item, score in found.items()}
    return {item: score for item, score in found.items() if round(score, 12) > 0}


def recommend(data, spec, user=None, basket=(), n=10, fill=True, filler=None):
    """(item, score, source) in order. `filler` is for data that has changed since its load."""
    name, options = parse(spec)
    seen = set(basket) or data.hidden(user)
    own = scores(data, spec, user, basket)
    rows = [(item, score, name) for item, score in ordered(data, own)]
    if fill and "within" not in options:
        filler = "popular" if name == "popular" else filler or data.filler
        counts = trending(data) if filler == "trending" else popular(data)
        rows += [
            (item, score, filler) for item, score in ordered(data, counts) if item not in own.keys() | data.shunned
        ]
    return [row for row in rows if row[0] not in seen][:n]


def baseline(data):
    """A function of user and item."""
    mean, by_item, by_user = fmean(data.ratings.values()), defaultdict(float), defaultdict(float)
    for item in data.items:
        errors = [rating - mean for (_, i), rating in data.ratings.items() if i == item]
        by_item[item] = sum(errors) / (len(errors) + 10)
    for user in data.users:
        errors = [rating - mean - by_item[i] for i, rating in data.rated(user).items()]
        by_user[user] = sum(errors) / (len(errors) + 15)
    return lambda user, item: mean + by_item[item] + by_user[user]


def item_knn(data, user, item, k=40, damping=0):
    expected = baseline(data)
    residual = {pair: rating - expected(*pair) for pair, rating in data.ratings.items()}

    def similarity(other):
        both = [u for u in data.users if (u, item) in residual and (u, other) in residual]
        shrunk = (len(both) - 1) / (len(both) - 1 + 100)
        return shrunk * cosine([residual[u, item] for u in both], [residual[u, other] for u in both])

    near = nearest({other: round(similarity(other), 12) for other in data.rated(user) if other != item}, k)
    if not near:
        return None
    return expected(user, item) + sum(w * residual[user, i] for i, w in near.items()) / (sum(near.values()) + damping)


def user_pearson(data, user, item, k=40, min_similarity=0):
    mine, found = data.rated(user), {}
    for other in set(data.users) - {user}:
        theirs = data.rated(other)
        if item in theirs and (both := sorted(mine.keys() & theirs.keys())):
            found[other] = pearson([mine[i] for i in both], [theirs[i] for i in both])
    near = nearest({other: value for other, value in found.items() if round(value, 9) > min_similarity}, k)
    if not near:
        return None
    deviations = [w * (data.ratings[other, item] - fmean(data.rated(other).values())) for other, w in near.items()]
    return fmean(mine.values()) + sum(deviations) / sum(near.values())


def user_distance(data, user, other, over="catalogue"):
    mine, theirs = distances(data, user), distances(data, other)
    items = data.items if over == "catalogue" else sorted(mine.keys() & theirs.keys())
    return hamming([1 - mine.get(i, 1) for i in items], [1 - theirs.get(i, 1) for i in items]) if items else None


def fuzzy_user(data, user, item, epsilon=0.1, over="catalogue"):
    if not data.rated(user):
        return None
    raters = {u: user_distance(data, user, u, over) for u, i in data.ratings if i == item and u != user}
    near = [data.rho[u, item] for u, d in raters.items() if d is not None and round(d, 9) <= epsilon / 2]
    return data.rating_at(fmean(near)) if near else None


def predict(data, spec, user, item):
    """(rating, source). The baseline stands in where a model has no answer."""
    name, options = parse(spec)
    rating = None
    if name in ("fuzzy", "fuzzy-paper"):
        distance = fuzzy_distances(data, distances(data, user), name, **options).get(item)
        rating = None if distance is None else data.rating_at(distance)
    elif name != "baseline":
        model = {"item-knn": item_knn, "user-pearson": user_pearson, "fuzzy-user": fuzzy_user}[name]
        rating = model(data, user, item, **options)
    if rating is None:
        rating, name = baseline(data)(user, item), "baseline"
    return min(max(rating, data.scale[0]), data.scale[1]), name


def shaped(rows, n, caps=lambda item: {}, variety=0, alike=None, factor=lambda item: 1):
    """`rows` is a whole list of (item, score, is_fill). `caps` gives an item's groups, each with its limit."""
    left = [(item, score * factor(item), is_fill) for item, score, is_fill in rows]
    left.sort(key=lambda row: (row[2], -round(row[1], 9), -factor(row[0])))
    picked = []
    while len(picked) < n:
        used = Counter(group for item, _ in picked for group in caps(item))
        left = [row for row in left if all(used[group] < most for group, most in caps(row[0]).items())]
        if not left:
            break
        best = min(left, key=lambda row: (row[2], -round(row[1], 9)))
        picked.append(best[:2])
        near = alike.get(best[0], {}) if variety else {}
        left = [(i, x * max(0, 1 - variety * near.get(i, 0)), fill) for i, x, fill in left if i != best[0]]
    return picked


def bought_together(orders, cart, least=3):
    """`orders` is a list of sets. Gives {item: (score, orders, lift)}."""
    found = {}
    for other in set().union(*orders) - set(cart):
        pairs, theirs = [], [other in order for order in orders]
        for item in cart:
            own = [item in order for order in orders]
            both = sum(a and b for a, b in zip(own, theirs, strict=True))
            if both >= least and (lift := both * len(orders) / (sum(own) * sum(theirs))) > 1.1:
                pairs.append((correlation(own, theirs), both, lift))
        if pairs:
            strongest = max(pairs, key=lambda pair: (round(pair[0], 9), *pair[1:]))
            found[other] = (sum(pair[0] for pair in pairs), *strongest[1:])
    return found
