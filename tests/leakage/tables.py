"""Seeded tables with the target `y`, with and without a dependence between their rows."""

import numpy as np
import pandas as pd


def make_noise(rng, row_count=1200, minority_fraction=0.15):
    frame = pd.DataFrame(rng.normal(size=(row_count, 4)).round(3)).add_prefix("x")
    return frame.assign(y=rng.random(row_count) < minority_fraction)


def sample_labels(rng, logits):
    return rng.random(len(logits)) < 1 / (1 + np.exp(-logits))


def shuffle_rows(rng, frame):
    return frame.iloc[rng.permutation(len(frame))].reset_index(drop=True)


def make_discrete(rng, row_count=1500, column_count=6, level_count=3, dependence=0.0, one_hot=False):
    """Return skewed categories. Each equals a latent class, which predicts `y`, with `dependence`."""
    probabilities = rng.dirichlet(np.full(level_count, 4))
    latent = rng.choice(level_count, row_count, p=probabilities)
    codes = rng.choice(level_count, (row_count, column_count), p=probabilities)
    codes = np.where(rng.random(codes.shape) < dependence, latent[:, None], codes)
    frame = pd.DataFrame(np.array(list("abcdefghij"))[codes]).add_prefix("c")
    frame = pd.get_dummies(frame, dtype=int) if one_hot else frame
    return frame.assign(y=sample_labels(rng, 6 * (latent == 0) - 4))


def make_factorial(rng):
    """Return every combination of five categories once."""
    frame = pd.MultiIndex.from_product([list("abcd")] * 5).to_frame(index=False).add_prefix("c")
    return frame.assign(y=rng.random(len(frame)) < 0.1)


def make_measurements(rng, row_count=2000):
    """Return an age, a count, an amount and a score that predict `y`, under names that give no hint."""
    age = rng.integers(18, 90, row_count)
    count = rng.negative_binomial(2, 0.1, row_count)
    amount = rng.lognormal(6, 1, row_count).round()
    score = rng.integers(1000, 1400, row_count)
    logits = 0.12 * (age - 70) + 0.05 * count + np.log(amount / 400) + 3 * np.sin(score / 40) - 2
    related = {f"r{index}": score + rng.normal(0, 40, row_count) for index in range(5)}
    return pd.DataFrame(
        {"a": age, "b": count, "c": amount, "d": score, **related, "y": sample_labels(rng, logits)}
    )


def make_category(rng, name, level_count, template=None, effect=1.0, row_count=2000):
    """Return noise and the predictive category `name`, as integers or formatted with `template`."""
    codes = rng.integers(level_count, size=row_count)
    values = codes if template is None else [template.format(code) for code in codes]
    labels = sample_labels(rng, rng.normal(-1.5, effect, level_count)[codes])
    return make_noise(rng, row_count).assign(**{name: values}, y=labels)


def make_dated(rng, name, span_years, *, effect=0.0, is_sorted=False, has_derived_columns=False):
    """Return noise and the date `name`, whose age has a smooth `effect` on `y`."""
    days = rng.integers(365 * span_years, size=1500)
    dates = pd.Timestamp("2010-01-01") - pd.to_timedelta(days, unit="D")
    labels = sample_labels(rng, effect * (days / days.max() - 0.7) - 1)
    frame = make_noise(rng, len(days)).assign(**{name: dates}, y=labels)
    if has_derived_columns:
        frame = frame.assign(age=days // 365, month=dates.month, is_weekend=dates.dayofweek > 4)
    return frame.sort_values(name) if is_sorted else frame


def make_sorted(rng, names, class_count=2):
    """Return a table with a row number, sorted by `names`. `x0` and `level` predict `y`."""
    frame = make_noise(rng).assign(level=rng.integers(40, size=1200))
    scores = 2 * frame.x0 + rng.normal(size=40)[frame.level] + rng.normal(size=len(frame))
    frame["y"] = pd.qcut(scores, [0, 0.85, 1] if class_count == 2 else class_count, labels=False)
    return frame.sort_values(names).assign(row=np.arange(len(frame)))


def add_copies(rng, frame, copy_count, *, only_minority=False):
    source_indices = np.flatnonzero(frame.y) if only_minority else np.arange(len(frame))
    return shuffle_rows(rng, pd.concat([frame, frame.iloc[rng.choice(source_indices, copy_count)]]))


def repeat_rows(frame, count=3):
    return frame.loc[frame.index.repeat(count)].reset_index(drop=True)


def make_entities(rng, name, sizes, ids="scattered", *, label_effect=None, feature_effect=0.0):
    """Return entities of `sizes` rows. Their labels are constant unless `label_effect` is a logit scale.

    `ids` is "scattered", "serial", "float" or a template with the entity's and the row's index.
    """
    codes = np.repeat(np.arange(len(sizes)), sizes)
    frame = make_noise(rng, len(codes))
    frame.iloc[:, :4] += feature_effect * rng.normal(size=(len(sizes), 4))[codes]
    if label_effect is None:
        frame["y"] = (rng.permutation(len(sizes)) < len(sizes) / 4)[codes]
    else:
        frame["y"] = sample_labels(rng, rng.normal(-1.5, label_effect, len(sizes))[codes])
    scattered_ids = 10_000 + rng.choice(90_000, len(sizes), replace=False)[codes]
    numeric_ids = {"scattered": scattered_ids, "serial": codes + 1, "float": scattered_ids.astype(float)}
    if ids in numeric_ids:
        return frame.assign(**{name: numeric_ids[ids]})
    return frame.assign(**{name: [ids.format(code, index) for index, code in enumerate(codes)]})


def remove_values(rng, frame, name, fraction=0.1):
    return frame.assign(**{name: frame[name].mask(rng.random(len(frame)) < fraction)})


def make_episodes(rng, name="measured_at", times=None, episode_length=10, row_count=3000):
    """Return noise whose label is constant for `episode_length` rows."""
    if times is None:
        times = pd.date_range("2024-01-01", periods=row_count, freq="h")
    labels = np.repeat(rng.random(row_count // episode_length) < 0.2, episode_length)
    return make_noise(rng, row_count).assign(**{name: times}, y=labels)


def make_sensors(rng, sensor_count, step_count):
    """Return interleaved sensors with independent episodes and equal timestamps."""
    frames = [
        make_episodes(rng, row_count=step_count).assign(sensor=f"S{index}") for index in range(sensor_count)
    ]
    return pd.concat(frames).sort_values("measured_at", kind="stable")


def make_drift(rng):
    return make_episodes(rng).assign(y=sample_labels(rng, np.linspace(-3, -1, 3000)))


def make_autocorrelated_features(rng):
    frame = make_episodes(rng, episode_length=1)
    return frame.assign(x0=frame.x0.ewm(span=30).mean(), x1=frame.x1.ewm(span=30).mean())


def make_tied_dates(rows_per_day, row_count=3000):
    return pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(row_count) // rows_per_day, unit="D")


INDEPENDENT_TABLES = {
    "noise": make_noise,
    "few_copies": lambda rng: add_copies(rng, make_noise(rng), 10),
    "discrete": make_discrete,
    "discrete_sparse": lambda rng: make_discrete(rng, column_count=9),
    "discrete_dependent": lambda rng: make_discrete(rng, column_count=12, dependence=0.7),
    "discrete_many_levels": lambda rng: make_discrete(rng, column_count=6, level_count=8, dependence=0.6),
    "one_hot": lambda rng: make_discrete(rng, level_count=4, dependence=0.3, one_hot=True),
    "rounded": lambda rng: make_noise(rng, 3000).round(1).drop(columns="x3"),
    "default_rows": lambda rng: make_noise(rng).mul(rng.random(1200) < 0.7, axis=0),
    "measurements": make_measurements,
    "city": lambda rng: make_category(rng, "city", 150, "town{}", effect=2),
    "product_code": lambda rng: make_category(rng, "product_code", 300, "P{:04d}", effect=2),
    "unnamed_code": lambda rng: make_category(rng, "k", 40, effect=2),
    "unnamed_sparse_code": lambda rng: make_category(rng, "k", 200, "K{}", effect=0.7),
    "independent_patient": lambda rng: make_category(rng, "patient", 400, "P{}", effect=0),
    "independent_date": lambda rng: make_dated(rng, "date", 3, is_sorted=True),
    "derived_columns": lambda rng: make_dated(rng, "date", 3, has_derived_columns=True),
    "birth_date": lambda rng: make_dated(rng, "birth_date", 8, effect=8, is_sorted=True),
    "unnamed_birth_date": lambda rng: make_dated(rng, "d", 60, effect=12, has_derived_columns=True),
    "sorted_by_class": lambda rng: make_sorted(rng, ["y"]),
    "sorted_by_classes": lambda rng: make_sorted(rng, ["y", "x1"], class_count=10),
    "sorted_by_measurement": lambda rng: make_sorted(rng, ["x0"]),
    "sorted_by_category": lambda rng: make_sorted(rng, ["level"]),
    "row_number": lambda rng: make_episodes(rng, "row", np.arange(3000)),
    "small_class": lambda rng: make_episodes(rng).assign(
        y=rng.permutation(3000) < 12, k=rng.integers(900, size=3000)
    ),
}

COPIED_TABLES = {
    "repeated": lambda rng: repeat_rows(make_noise(rng, 400)),
    "row_number": lambda rng: repeat_rows(make_noise(rng, 400)).assign(row=np.arange(1200)),
    "sparse_id": lambda rng: repeat_rows(make_noise(rng, 400)).assign(
        k=rng.choice(10**7, 1200, replace=False)
    ),
    "partial": lambda rng: add_copies(rng, make_noise(rng), 70),
    "oversampled": lambda rng: add_copies(rng, make_noise(rng), 800, only_minority=True),
    "oversampled_small_class": lambda rng: add_copies(
        rng, make_noise(rng, 1200, 0.015), 1100, only_minority=True
    ),
    "slightly_oversampled": lambda rng: add_copies(rng, make_noise(rng, 3000, 0.02), 40, only_minority=True),
    "oversampled_factorial": lambda rng: add_copies(rng, make_factorial(rng), 400, only_minority=True),
    "discrete_repeated": lambda rng: repeat_rows(make_discrete(rng, 500)),
    "discrete_partial": lambda rng: add_copies(rng, make_discrete(rng, column_count=10, level_count=4), 400),
    "measurements": lambda rng: add_copies(rng, make_measurements(rng), 1500),
    "birth_date": lambda rng: repeat_rows(make_dated(rng, "d", 3)),
}

ENTITY_TABLES = {
    "scattered": lambda rng: make_entities(rng, "k", [6] * 200),
    "serial": lambda rng: shuffle_rows(rng, make_entities(rng, "k", [6] * 200, "serial")),
    "float_with_missing": lambda rng: remove_values(rng, make_entities(rng, "k", [6] * 200, "float"), "k"),
    "text": lambda rng: shuffle_rows(rng, make_entities(rng, "k", rng.geometric(0.2, 200), "C{}")),
    "singletons": lambda rng: make_entities(rng, "k", [1] * 1000 + [2] * 80, "person{}@example.org"),
    "few_large": lambda rng: shuffle_rows(rng, make_entities(rng, "k", [60] * 20, "serial")),
    "few_small": lambda rng: make_entities(rng, "k", [4] * 24),
    "correlated": lambda rng: make_entities(rng, "k", [6] * 300, label_effect=2),
    "similar_features": lambda rng: make_entities(rng, "k", [50] * 30, label_effect=1.5, feature_effect=1),
    "birth_date": lambda rng: make_entities(rng, "k", [6] * 200).assign(
        d=np.repeat(rng.permutation(make_tied_dates(1, 200)), 6)
    ),
    "named_weakly_correlated": lambda rng: make_entities(rng, "customer_id", [6] * 300, label_effect=1),
    "named_sorted_by_class": lambda rng: make_entities(rng, "patient", [6] * 100, "serial").assign(
        y=np.arange(600) < 120
    ),
    "named_similar_features": lambda rng: make_entities(
        rng, "subject", [40] * 25, "serial", label_effect=0, feature_effect=0.5
    ),
}

PREFIX_TABLES = {
    "underscore": lambda rng: make_entities(rng, "k", [6] * 32, "phon_S{}_{}"),
    "letters": lambda rng: shuffle_rows(rng, make_entities(rng, "k", [4] * 100, "P{:03d}V{}")),
    "file_name": lambda rng: make_entities(rng, "k", [5] * 100, "scan-{}-{}.png"),
}

TEMPORAL_TABLES = {
    "episodes": make_episodes,
    "shuffled": lambda rng: shuffle_rows(rng, make_episodes(rng)),
    "long_episodes": lambda rng: make_episodes(rng, episode_length=100),
    "tied_dates": lambda rng: make_episodes(rng, times=make_tied_dates(10), episode_length=10),
    "daily_for_decades": lambda rng: make_episodes(rng, times=make_tied_dates(1, 8000), row_count=8000),
    "unix_time": lambda rng: shuffle_rows(
        rng, make_episodes(rng, times=1_700_000_000 + 60 * np.arange(3000))
    ),
    "compact_dates": lambda rng: make_episodes(rng, times=make_tied_dates(5).strftime("%Y%m%d").astype(int)),
    "seconds": lambda rng: make_episodes(rng, times=rng.exponential(size=3000).cumsum()),
    "steps": lambda rng: make_episodes(rng, times=np.arange(3000)),
    "tied_steps": lambda rng: make_episodes(rng, times=np.arange(3000) // 3, episode_length=30),
    "tied_unix_time": lambda rng: make_episodes(rng, times=1_700_000_000 + np.arange(3000) // 10 * 60),
    "drift": make_drift,
    "features": make_autocorrelated_features,
    "few_sensors": lambda rng: make_sensors(rng, 3, 1000),
    "many_sensors": lambda rng: make_sensors(rng, 40, 200),
}
