"""Infer the entities of a table that has no id column for them (entity resolution).

An entity's rows agree in a composite key of feature columns and have equal or similar targets. The
key is found by greedy forward selection on Cohen's kappa, and must repeat more often than
independent columns would. The functions here take hashes: equal cells have equal keys.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

NO_ID = 0
MIN_INFERRED_ENTITY_COUNT = 20
MIN_TARGET_KAPPA = 0.8  # Cohen's kappa of the targets of two rows of one entity.
MIN_TARGET_CORRELATION = 0.5  # The intraclass correlation of a regression target's ranks.
MIN_EXPECTED_DISAGREEMENTS = 8  # Among the entities' targets, if their rows were unrelated.
MIN_CONSTANT_AGREEMENT = 0.98  # Of a column that is constant within an entity.
MIN_Z_SCORE = 4.0
MIN_REPEATED_FRACTION = 0.05  # Of the rows, unless they are exact duplicates.
MIN_PANEL_REPEATED_FRACTION = 0.8  # The same, if the target varies within entities.
MAX_PANEL_ENTITY_SIZE = 20  # The median row count, if the target varies within entities.
MAX_CHANCE_RATIO = 0.05  # The repeats expected of independent columns over the observed repeats.
MAX_SMALL_GROUP_SIZE = 10
MAX_SIZE_RATIO = 4  # To the median group size. A few entities may have one key by chance.
MIN_GROUP_PURITY = 0.9
MAX_GROUP_FRACTION = 0.1
MAX_LINKED_FRACTION = 0.05
MAX_SEED_COUNT = 6
MAX_COLUMN_COUNT = 40
MAX_REFINEMENT_COUNT = 6
MAX_SAMPLE_ROWS = 10_000


@dataclass(frozen=True)
class EntitySearchInput:
    """The rows in which to look for entities. They must be in pseudo-random order."""

    column_keys: Sequence[np.ndarray]
    is_category: Sequence[bool]
    # Returns the values of the column with this index, or None unless it is a number or a date.
    parse_ordered_column: Callable[[int], np.ndarray | None]
    target_keys: np.ndarray
    regression_target: np.ndarray | None
    id_keys: np.ndarray  # Repeats among rows with equal keys are ignored.


@dataclass(frozen=True)
class _TargetDistance:
    """How much the targets of two rows disagree."""

    values: np.ndarray  # Codes from 0, or standardized ranks if `is_continuous`.
    is_continuous: bool

    def take(self, rows: np.ndarray) -> _TargetDistance:
        return _TargetDistance(self.values[rows], self.is_continuous)

    def compute_disagreement(
        self, first_rows: np.ndarray, second_rows: np.ndarray, weights: np.ndarray
    ) -> float:
        """Return the weighted mismatch rate of the pairs of rows, or their semivariance."""
        if self.is_continuous:
            return float(weights @ (self.values[first_rows] - self.values[second_rows]) ** 2 / 2)
        return float(weights[self.values[first_rows] != self.values[second_rows]].sum())

    def compute_chance_disagreement(self, rows: np.ndarray | slice = slice(None)) -> float:
        """Return the expected disagreement of two random `rows`."""
        if self.is_continuous:
            return float(self.values[rows].var())
        return 1 - compute_collision_rate(np.bincount(self.values[rows]))

    @property
    def max_relative_disagreement(self) -> float:
        """The largest disagreement within entities, relative to that of random rows."""
        return 1 - (MIN_TARGET_CORRELATION if self.is_continuous else MIN_TARGET_KAPPA)


def find_entity_columns(data: EntitySearchInput) -> list[int]:
    """Return the indices of the columns that together identify entities, or an empty list.

    Each of the columns with the most values seeds a search. It adds the column on which rows that
    agree so far agree most, until their targets agree too. Columns that vary within an entity
    agree only by chance, so they are never added. Entities with a constant target are tried first,
    and then, in a regression, entities with similar targets.
    """
    row_count = len(data.target_keys)
    if row_count < 2 * MIN_INFERRED_ENTITY_COUNT:
        return []
    value_counts = np.array([len(pd.unique(keys[:MAX_SAMPLE_ROWS])) for keys in data.column_keys])
    can_repeat = (value_counts > 1) & (value_counts <= row_count - MIN_INFERRED_ENTITY_COUNT)
    by_cardinality = np.argsort(-value_counts, kind="stable")
    columns = [int(index) for index in by_cardinality if can_repeat[index]][:MAX_COLUMN_COUNT]
    if not columns:
        return []
    codes = np.array([pd.factorize(data.column_keys[index])[0] for index in columns], np.int32)
    frequencies = [np.bincount(column_codes) for column_codes in codes]
    collision_rates = np.array([compute_collision_rate(counts) for counts in frequencies])
    seed_rows = [
        _sample_rows_by_value(codes[seed], data.id_keys)
        for seed in range(min(MAX_SEED_COUNT, len(columns)))
    ]
    for target in _list_target_distances(data):
        for seed, rows in enumerate(seed_rows):
            sample = codes[:, rows]
            key = _select_key_columns(sample, target.take(rows), seed, collision_rates)
            if not key or not _has_entity_like_repeats(
                sample[key],
                frequencies=[frequencies[index] for index in key],
                is_category=[data.is_category[columns[index]] for index in key],
                is_whole_row=len(key) == len(codes),
                has_constant_target=not target.is_continuous,
            ):
                continue
            values = data.parse_ordered_column(columns[key[0]])
            groups = _combine_codes(sample[key])
            if values is None or not _is_target_smooth(values[rows], groups, target.take(rows)):
                return sorted(columns[index] for index in key)
    return []


def _list_target_distances(data: EntitySearchInput) -> list[_TargetDistance]:
    distances = [_TargetDistance(pd.factorize(data.target_keys)[0], is_continuous=False)]
    if data.regression_target is not None:
        ranks = pd.Series(data.regression_target).rank().to_numpy()
        if ranks.std() > 0:
            distances.append(_TargetDistance(ranks / ranks.std(), is_continuous=True))
    return distances


def _sample_rows_by_value(codes: np.ndarray, id_keys: np.ndarray) -> np.ndarray:
    """Return the rows with the lowest `codes`, so that an entity's rows are sampled together."""
    value_count = int(np.searchsorted(np.cumsum(np.bincount(codes)), MAX_SAMPLE_ROWS)) + 1
    rows = np.flatnonzero(codes < value_count)[: 5 * MAX_SAMPLE_ROWS]
    is_known_repeat = pd.Series(id_keys[rows] + codes[rows].astype(np.uint64)).duplicated()
    return np.asarray(rows[~is_known_repeat])


def _pair_rows_within_groups(groups: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the first rows, second rows and weights of consecutive pairs within `groups`.

    Each group weighs the same, so that a common value, such as a missing one, counts once.
    """
    sizes = np.bincount(groups)
    order = np.argsort(groups, kind="stable")
    is_pair = np.diff(groups[order]) == 0
    first_rows = order[:-1][is_pair]
    weights = 1 / (sizes[groups[first_rows]] - 1) / int(np.sum(sizes > 1))
    return first_rows, order[1:][is_pair], weights


def _select_key_columns(
    codes: np.ndarray, target: _TargetDistance, seed: int, collision_rates: np.ndarray
) -> list[int]:
    """Add columns of `codes` to the `seed` column until rows that agree in them agree in `target`.

    Return all columns that are constant within the resulting groups, or an empty list.
    """
    selected = [seed]
    best_key: list[int] = []
    best_disagreement = np.inf
    for _ in range(MAX_REFINEMENT_COUNT):
        groups = _combine_codes(codes[selected])
        entity_count = int(np.sum(np.bincount(groups) > 1))
        first_rows, second_rows, weights = _pair_rows_within_groups(groups)
        if len(first_rows) < MIN_INFERRED_ENTITY_COUNT:
            break
        agreements = ((codes[:, first_rows] == codes[:, second_rows]) * weights).sum(axis=1)
        is_constant = agreements >= MIN_CONSTANT_AGREEMENT
        chance_disagreement = target.compute_chance_disagreement()
        if not is_constant.all():  # Values may simply repeat where one class dominates.
            paired_disagreement = target.compute_chance_disagreement(first_rows)
            chance_disagreement = min(chance_disagreement, paired_disagreement)
        disagreement = target.compute_disagreement(first_rows, second_rows, weights)
        if disagreement >= best_disagreement / 2:
            break  # The last column divided entities, and did not separate different ones.
        if (
            entity_count >= MIN_INFERRED_ENTITY_COUNT
            and entity_count * chance_disagreement >= MIN_EXPECTED_DISAGREEMENTS
            and disagreement <= target.max_relative_disagreement * chance_disagreement
        ):
            best_key = np.flatnonzero(is_constant).tolist()
            best_disagreement = disagreement
        excess_agreements = agreements - collision_rates
        standard_errors = np.sqrt(collision_rates * (1 - collision_rates) * np.sum(weights**2))
        is_associated = excess_agreements > MIN_Z_SCORE * standard_errors
        kappas = np.where(
            is_associated & ~is_constant, excess_agreements / (1 - collision_rates), 0
        )
        if kappas.max() <= 0:
            break
        selected.append(int(kappas.argmax()))
    return best_key


def _has_entity_like_repeats(
    key_codes: np.ndarray,
    *,
    frequencies: Sequence[np.ndarray],
    is_category: Sequence[bool],
    is_whole_row: bool,
    has_constant_target: bool,
) -> bool:
    """Return whether the sampled [columns, rows] `key_codes` repeat as entities do.

    `frequencies` counts each code of each column in the whole table. `is_whole_row` says that the
    key has every column that can repeat.
    """
    row_count = int(frequencies[0].sum())
    groups = _combine_codes(key_codes)
    sizes = np.bincount(groups)
    first_rows = np.unique(groups, return_index=True)[1][sizes > 1]
    sizes = sizes[sizes > 1]
    repeated_fraction = sizes.sum() / len(groups)
    if repeated_fraction < MIN_REPEATED_FRACTION and not is_whole_row:
        return False
    # Similar targets are weaker evidence: any predictive column gives them. So they count only in
    # a panel of small entities that several columns describe.
    if not has_constant_target and (
        len(key_codes) < 2
        or repeated_fraction < MIN_PANEL_REPEATED_FRACTION
        or np.median(sizes) > MAX_PANEL_ENTITY_SIZE
    ):
        return False
    # [columns, entities]: the number of rows outside the entity that have its value.
    outside_counts = np.array(
        [
            counts[column_codes[first_rows]] - sizes
            for counts, column_codes in zip(frequencies, key_codes, strict=True)
        ]
    )
    is_key_alone = np.median(outside_counts, axis=1) == 0
    if np.median(sizes) > MAX_SMALL_GROUP_SIZE and np.any(is_key_alone & np.array(is_category)):
        return False  # These are the levels of an ordinary categorical feature.
    is_implied = _find_implied_columns(key_codes)
    expected_repeats = row_count * np.prod(outside_counts[~is_implied] / row_count, axis=0)
    # Correlated columns make a few rows repeat, so fewer repeats need stronger evidence.
    chance_ratio = np.median(expected_repeats / (sizes - 1))
    return bool(chance_ratio < MAX_CHANCE_RATIO * repeated_fraction**2)


def _is_target_smooth(values: np.ndarray, groups: np.ndarray, target: _TargetDistance) -> bool:
    """Return whether `groups` with adjacent `values` agree in `target` as one entity's rows do.

    Then the target is a function of that number or date, and the groups are not entities.
    """
    first_rows = np.unique(groups, return_index=True)[1][np.bincount(groups) > 1]
    first_rows = first_rows[np.argsort(values[first_rows], kind="stable")]
    weights = np.full(len(first_rows) - 1, 1 / (len(first_rows) - 1))
    between_groups = target.compute_disagreement(first_rows[:-1], first_rows[1:], weights)
    within_groups = target.compute_disagreement(*_pair_rows_within_groups(groups))
    negligible = (1 - MIN_TARGET_KAPPA) / 2 * target.compute_chance_disagreement(first_rows)
    return between_groups <= max(2 * within_groups, negligible)


def _find_implied_columns(codes: np.ndarray) -> np.ndarray:
    """Return a mask of the columns that an earlier one determines, as a date determines a year."""
    is_implied = np.zeros(len(codes), bool)
    for earlier, later in combinations(range(len(codes)), 2):
        combination_count = _combine_codes(codes[[earlier, later]]).max() + 1
        is_implied[later] |= combination_count == len(pd.unique(codes[earlier]))
    return is_implied


def _combine_codes(codes: np.ndarray) -> np.ndarray:
    """Return one code from 0 for each distinct combination in the [columns, rows] `codes`."""
    combined = np.zeros(codes.shape[1], np.int64)
    for column in codes:
        combined = pd.factorize(combined * (int(column.max()) + 1) + column)[0]
    return combined


def compute_collision_rate(counts: np.ndarray) -> float:
    """Return the probability that two different rows have one value, given its `counts`."""
    total = float(counts.sum())
    return float(np.sum(counts * (counts - 1.0)) / max(total * (total - 1), 1))


def find_common_rows(keys: np.ndarray, target_keys: np.ndarray) -> np.ndarray:
    """Return a mask of the rows whose key is a common value, and not one case or one entity.

    Such a key has far more rows than most, and has differing targets or much of the table.
    """
    groups = pd.factorize(keys)[0]
    sizes = np.bincount(groups)
    is_large = sizes > max(MAX_SMALL_GROUP_SIZE, MAX_SIZE_RATIO * np.median(sizes))
    if not is_large.any():
        return np.zeros(len(keys), bool)
    cells = pd.factorize(keys + target_keys)[0]
    majority_sizes = np.zeros(len(sizes), np.intp)
    np.maximum.at(majority_sizes, groups, np.bincount(cells)[cells])
    is_mixed = majority_sizes < MIN_GROUP_PURITY * sizes
    is_dominant = sizes > MAX_GROUP_FRACTION * len(keys)
    return np.asarray((is_large & (is_mixed | is_dominant))[groups])


def get_max_linked_size(groups: np.ndarray) -> float:
    """Return how many rows may be linked across `groups` before the result counts as a chain."""
    return max(2.0 * np.bincount(groups).max(), MAX_LINKED_FRACTION * len(groups))


def drop_chaining_keys(groups: np.ndarray, keys: np.ndarray, max_size: float) -> np.ndarray:
    """Return `keys`, with `NO_ID` for each key that would merge `groups` beyond `max_size` rows.

    Keys that span few groups are merged first, since they are the likeliest to be duplicates. The
    merging uses a union-find structure.
    """
    edges = pd.DataFrame({"key": keys, "group": groups})[keys != NO_ID].drop_duplicates()
    edges["span"] = edges.groupby("key")["group"].transform("size")
    edges = edges[edges["span"] > 1].sort_values(["span", "key"])
    edge_keys = edges["key"].to_numpy()
    edge_groups = edges["group"].tolist()
    spans = edges["span"].tolist()
    sizes = np.bincount(groups).tolist()
    parents = list(range(len(sizes)))

    def find_root(group: int) -> int:
        while parents[group] != group:
            parents[group] = parents[parents[group]]
            group = parents[group]
        return group

    is_dropped = np.zeros(len(edges), bool)
    start = 0
    while start < len(edges):
        end = start + spans[start]
        roots = set(map(find_root, edge_groups[start:end]))
        merged_size = sum(sizes[root] for root in roots)
        if len(roots) > 1 and merged_size > max_size:
            is_dropped[start] = True
        else:
            merged = min(roots)
            sizes[merged] = merged_size
            for root in roots:
                parents[root] = merged
        start = end
    return np.where(np.isin(keys, edge_keys[is_dropped]), np.uint64(NO_ID), keys)
