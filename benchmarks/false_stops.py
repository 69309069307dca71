"""Measure the false positives and the recall of the target leakage checks, with default settings.

No network is trained: each table is read, typed and split. Run it with
`python -m benchmarks.false_stops [real] [honest] [leaky]`.
"""

import json
import sys
from collections import Counter
from collections.abc import Callable

import numpy as np
import pandas as pd

from ann_exp.config.loading import load_experiment
from ann_exp.errors import InputError
from ann_exp.ingestion.tables import ingest_tables, read_experiment_table
from ann_exp.splitting.dataset import split_dataset
from benchmarks.common import get_data_path, print_header, print_row

ROW_COUNTS = (120, 300, 600, 1_000, 2_000, 4_000)  # Each has its own seed.
OUTCOMES = ("passed", "suspicious", "stopped")
TARGETS = {
    "diabetes": "Outcome",
    "churn": "Exited",
    "heart_failure": "DEATH_EVENT",
    "telco_churn": "Churn",
    "titanic": "Survived",
    "bank_marketing": "y",
    "wine_quality_white": "quality",
    "penguins_raw": "Species",
    "california_housing": "median_house_value",
    "insurance": "charges",
    "bike_sharing_hour": "cnt",
    "sms_spam": "label",
    "fine_foods": "score",
    "employee_salaries": "current_annual_salary",
    "course_ratings": "rating",
    "open_payments": "status",
    "aus_retail": "Turnover",
    "australia_tourism": "Trips",
    "txhousing": "median",
    "diamonds": "price",
    "flights": "arr_delay",
}
TRUE_LEAKS = {"bike_sharing_hour": ["casual", "registered"]}  # Dropped, to remove the leakage.


class TableGenerator:
    """Seeded columns around a table of customers whose binary target `y` is noisy."""

    def __init__(self, seed: int, row_count: int) -> None:
        self.random = np.random.default_rng(seed)
        self.row_count = row_count
        age = self.draw_integers(18, 80)
        income = self.random.lognormal(10, 0.5, row_count).round()
        self.score = (age - 48) / 18 + 2 * (np.log(income) - 10) + self.draw_noise()
        self.is_positive = self.score > 0.5
        plan = self.draw_choices(["basic", "plus", "family"])
        self.frame = pd.DataFrame({"age": age, "income": income, "plan": plan})
        self.amount = (500 + 80 * self.score).round(2)

    def draw_noise(self) -> np.ndarray:
        return self.random.normal(size=self.row_count)

    def draw_integers(self, low: int, high: int) -> np.ndarray:
        return self.random.integers(low, high, self.row_count)

    def draw_mask(self, probability: float | np.ndarray) -> np.ndarray:
        return self.random.random(self.row_count) < probability

    def draw_choices(self, options: list[str]) -> np.ndarray:
        return self.random.choice(options, self.row_count).astype(object)

    def draw_dates(self) -> pd.DatetimeIndex:
        return pd.Timestamp("2021-01-01") + pd.to_timedelta(self.draw_integers(0, 1_000), "D")

    def draw_texts(self, first_letter: str = "a", separator: str = " ") -> np.ndarray:
        """Return eight words for each row, from a vocabulary with Zipf frequencies."""
        letters = ord(first_letter) + self.random.integers(26, size=(300, 5))
        words = np.array(["".join(map(chr, word)) for word in letters])
        frequencies = 1 / np.arange(2, 302)
        sampled_words = self.random.choice(
            words, (self.row_count, 8), p=frequencies / frequencies.sum()
        )
        return np.array([separator.join(text) for text in sampled_words], object)

    def draw_sentiment(self, agreement: float) -> np.ndarray:
        """Return a word for each row, which suits its class with probability `agreement`."""
        positive = self.draw_choices([" great", " good", " lovely", " superb", " tasty"])
        negative = self.draw_choices([" bad", " awful", " stale", " poor", " bland"])
        return np.where(self.is_positive == self.draw_mask(agreement), positive, negative)

    def make_table(self, **columns: object) -> pd.DataFrame:
        return self.frame.assign(**{"y": np.where(self.is_positive, "yes", "no")} | columns)

    def make_panel(self, **columns: object) -> pd.DataFrame:
        """Return six visits for each of a sixth of the customers, with a constant target."""
        people = self.make_table(**columns).iloc[np.arange(self.row_count) // 6]
        return people.assign(spend=(50 + 10 * self.draw_noise()).round(2))

    def make_durations(self, days: np.ndarray, **columns: object) -> pd.DataFrame:
        opened = self.draw_dates()
        return self.make_table(opened=opened, closed=opened + pd.to_timedelta(days, "D"), **columns)


type TableFactory = Callable[[TableGenerator], pd.DataFrame]

HONEST: dict[str, TableFactory] = {
    "binary": lambda generator: generator.make_table(),
    "regression": lambda generator: generator.make_table(y=generator.amount),
    "multiclass": lambda generator: generator.make_table(
        y=pd.qcut(generator.score, 4, list("abcd")).astype(str)
    ),
    "rare class": lambda generator: generator.make_table(
        y=generator.score > np.quantile(generator.score, 0.96)
    ),
    "strong number": lambda generator: generator.make_table(
        test=(generator.score + 0.6 * generator.draw_noise()).round(2)
    ),
    "wide": lambda generator: generator.make_table(
        **{f"x{i}": generator.draw_noise().round(2) for i in range(80)}
    ),
    "survey": lambda generator: generator.make_table(
        **{f"q{i}": generator.draw_integers(1, 6) for i in range(30)}
    ),
    "few combinations": lambda generator: generator.make_table(age=generator.frame.age // 20).drop(
        columns="income"
    ),
    "many levels": lambda generator: generator.make_table(
        town=[f"t{i}" for i in generator.draw_integers(0, 80)]
    ),
    "informative blanks": lambda generator: generator.make_table(
        test=np.where(
            generator.draw_mask(np.where(generator.is_positive, 0.7, 0.1)),
            generator.draw_noise(),
            np.nan,
        )
    ),
    "mostly zero amount": lambda generator: generator.make_table(
        gain=generator.amount * generator.draw_mask(np.where(generator.is_positive, 0.4, 0.03))
    ),
    "zero-inflated target": lambda generator: generator.make_table(
        y=generator.amount * generator.is_positive
    ),
    "no sales when closed": lambda generator: generator.make_table(
        hours=(hours := generator.draw_integers(4, 20) * generator.draw_mask(0.7)),
        y=generator.amount * (hours > 0),
    ),
    "blank when closed": lambda generator: generator.make_table(
        staff=np.where(is_open := generator.draw_mask(0.7), generator.draw_integers(4, 20), np.nan),
        y=generator.amount * is_open,
    ),
    "prices that end in 99": lambda generator: generator.make_table(
        y=(generator.amount // 100 * 100 + 299).clip(99, 999)
    ),
    "dates": lambda generator: generator.make_durations(
        generator.draw_integers(1, 60) + 15 * generator.is_positive
    ),
    "seasonal": lambda generator: generator.make_table(
        day=(day := generator.draw_dates()),
        y=generator.amount + 200 * np.sin(day.day_of_year.to_numpy() / 58),
    ),
    "interaction": lambda generator: generator.make_table(
        a=(a := generator.draw_mask(0.5)), b=a ^ generator.is_positive ^ generator.draw_mask(0.1)
    ),
    "neutral text": lambda generator: generator.make_table(note=generator.draw_texts()),
    "sentiment": lambda generator: generator.make_table(
        note=generator.draw_texts() + generator.draw_sentiment(0.9)
    ),
    "unspaced text": lambda generator: generator.make_table(
        note=generator.draw_texts("一", "") + generator.draw_sentiment(0.85)
    ),
    "numbers in text": lambda generator: generator.make_table(
        note=generator.draw_texts()
        + [f" {size:.0f} sqft" for size in generator.amount + 90 * generator.draw_noise()],
        y=generator.amount,
    ),
    "panel with an id": lambda generator: generator.make_panel(
        customer_id=np.arange(generator.row_count) + 10_000,
        street=[f"s{i}" for i in range(generator.row_count)],
        note=generator.draw_texts(),
    ),
    "panel without an id": lambda generator: generator.make_panel(),
    "inactive days": lambda generator: generator.make_table(
        device_id=[f"d{i % 40}" for i in range(generator.row_count)],
        age=generator.frame.age * (is_active := generator.draw_mask(0.8)),
        income=generator.frame.income * is_active,
        steps=generator.draw_integers(1, 9_000) * is_active,
        y=generator.amount,
    ),
}
LEAKY: dict[str, TableFactory] = {
    "copy": lambda generator: generator.make_table(leak=generator.amount * 1.2, y=generator.amount),
    "filled for one outcome": lambda generator: generator.make_table(
        leak=np.where(generator.is_positive, generator.amount, np.nan)
    ),
    "label in text": lambda generator: generator.make_table(
        leak=generator.draw_texts()
        + np.where(generator.is_positive, " account closed", " account active")
    ),
    "phrase in 70% of a class": lambda generator: generator.make_table(
        leak=generator.draw_texts()
        + np.where(generator.is_positive & generator.draw_mask(0.7), " refund sent", "")
    ),
    "phrase in 30% of a class": lambda generator: generator.make_table(
        leak=generator.draw_texts()
        + np.where(generator.is_positive & generator.draw_mask(0.3), " refund sent", "")
    ),
    "several phrases": lambda generator: generator.make_table(
        leak=generator.draw_texts() + generator.draw_sentiment(1.0)
    ),
    "label in unspaced text": lambda generator: generator.make_table(
        leak=generator.draw_texts("一", "") + np.where(generator.is_positive, "解约", "续费")
    ),
    "amount in text": lambda generator: generator.make_table(
        leak=generator.draw_texts() + [f" invoiced ${amount:,.2f}" for amount in generator.amount],
        y=generator.amount,
    ),
    "cross": lambda generator: generator.make_table(
        a=(a := generator.draw_mask(0.5)), leak=a ^ generator.is_positive
    ),
    "changed balance": lambda generator: generator.make_table(
        leak=generator.frame.income - generator.is_positive * generator.draw_integers(1, 50)
    ),
    "date part": lambda generator: generator.make_table(
        leak=generator.draw_dates() + pd.to_timedelta(np.where(generator.is_positive, 23, 9), "h")
    ),
    "duration decides the class": lambda generator: generator.make_durations(
        generator.draw_integers(1, 30) + 30 * generator.is_positive
    ),
    "duration is the target": lambda generator: generator.make_durations(
        days := generator.draw_integers(1, 90), y=24.0 * days
    ),
    "levels in 70% of a class": lambda generator: generator.make_table(
        leak=np.where(
            generator.is_positive & generator.draw_mask(0.7),
            generator.draw_choices(["a", "b", "c"]),
            "active",
        )
    ),
    "zero in 40% of a class": lambda generator: generator.make_table(
        leak=np.where(
            generator.is_positive & generator.draw_mask(0.4), 0, 60 + 18 * generator.draw_noise()
        ).round(2)
    ),
    "range in 75% of a class": lambda generator: generator.make_table(
        leak=np.where(
            generator.is_positive, generator.draw_integers(0, 120), generator.draw_integers(0, 30)
        )
    ),
}


def check_table(frame_or_path: object, target: str, drop: list[str]) -> tuple[str, str]:
    """Return one of `OUTCOMES`, and the error message or the suspicious columns."""
    experiment = load_experiment(None, {"target": target, "drop": drop})
    try:
        ingested = ingest_tables(experiment, read_experiment_table(experiment, frame_or_path), None)
        suspicious_columns = split_dataset(experiment, ingested).summary.suspicious_columns
    except InputError as error:
        return "stopped", " ".join(str(error).split())[:200]
    if suspicious_columns:
        return "suspicious", ", ".join(suspicious_columns)
    return "passed", ""


def report_real_tables() -> None:
    directory = get_data_path("diabetes").parent
    tables = {next(directory.glob(f"{name}.csv*")): target for name, target in TARGETS.items()}
    for name, metadata in json.loads((directory / "tabarena" / "tables.json").read_text()).items():
        tables[directory / "tabarena" / f"{name}.csv.gz"] = metadata["target"]
    print_header("Table", "Outcome", "Cause")
    counts: Counter[str] = Counter()
    for path, target in tables.items():
        name = path.name.partition(".")[0]
        drop = ["test_fold"] if path.parent != directory else TRUE_LEAKS.get(name, [])
        outcome, cause = check_table(path, target, drop)
        counts[outcome] += 1
        if outcome != "passed":
            print_row(name, outcome, cause)
    print_row(f"All {len(tables)}", ", ".join(f"{counts[name]} {name}" for name in OUTCOMES), "")


def report_generated_tables(title: str, factories: dict[str, TableFactory]) -> None:
    print_header(title, *OUTCOMES)
    totals: Counter[str] = Counter()
    for factory_index, (name, make_frame) in enumerate(factories.items()):
        counts: Counter[str] = Counter()
        for size_index, row_count in enumerate(ROW_COUNTS):
            generator = TableGenerator(100 * factory_index + size_index, row_count)
            counts[check_table(make_frame(generator), "y", [])[0]] += 1
        print_row(name, *(counts[outcome] for outcome in OUTCOMES))
        totals += counts
    print_row(f"All {totals.total()}", *(totals[outcome] for outcome in OUTCOMES))


if __name__ == "__main__":
    sections = sys.argv[1:] or ["real", "honest", "leaky"]
    if "real" in sections:
        report_real_tables()
    if "honest" in sections:
        report_generated_tables("Honest tables", HONEST)
    if "leaky" in sections:
        report_generated_tables("Leaky tables", LEAKY)
