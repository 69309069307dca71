"""Find the settings, data and library versions in which searches differ, from their parent runs."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import yaml
from pydantic import ValidationError

from ann_exp.config.experiment import ExperimentConfig
from ann_exp.datatypes.tags import DATA_HASH_TAG
from ann_exp.results.comparison import DifferingValues
from ann_exp.tracking.searches.search_references import SearchReference
from ann_exp.tracking.store import Store, download_artifact

LIBRARY_TAG_PREFIX = "version."
DATA_KEYS = ("data", "query", "test_data", "data_hash", "train_rows", "test_rows")
# The params that hold inferred values, which the experiment file of an earlier release may lack.
INFERRED_KEYS = frozenset({"data", "features", "feature_count", "positive", "refit", "trials"})


class Differences(NamedTuple):
    settings: DifferingValues
    data: DifferingValues
    libraries: DifferingValues


@dataclass(frozen=True)
class _RecordedValues:
    """The params of one search, and its library versions under their tags' keys."""

    values: Mapping[str, str]
    # The keys for which a missing value means "not recorded", and not "not set". None means all.
    unrecorded_keys: frozenset[str] | None

    def is_known(self, key: str) -> bool:
        if key in self.values:
            return True
        return self.unrecorded_keys is not None and key not in self.unrecorded_keys


def find_differences(store: Store, searches: Sequence[SearchReference]) -> Differences:
    """Return the values of `searches` for each key in which at least two are known to differ."""
    records = [_read_recorded_values(store, search) for search in searches]
    differences = Differences({}, {}, {})
    all_keys = {key for record in records for key in record.values}
    for key in [*DATA_KEYS, *sorted(all_keys.difference(DATA_KEYS))]:
        if len({record.values.get(key) for record in records if record.is_known(key)}) < 2:
            continue
        values = [record.values.get(key) for record in records]
        if key in DATA_KEYS:
            differences.data[key] = values
        elif key.startswith(LIBRARY_TAG_PREFIX):
            differences.libraries[key.removeprefix(LIBRARY_TAG_PREFIX)] = values
        else:
            differences.settings[key] = values
    return differences


def _read_recorded_values(store: Store, search: SearchReference) -> _RecordedValues:
    if search.run is None:
        return _RecordedValues({}, None)
    params = search.run.data.params
    tags = search.run.data.tags
    values = params | {
        key: value for key, value in tags.items() if key.startswith(LIBRARY_TAG_PREFIX)
    }
    version_tags = search.version.tags if search.version else {}
    if data_hash := tags.get(DATA_HASH_TAG) or version_tags.get(DATA_HASH_TAG):
        values["data_hash"] = data_hash
    if "features" in params:
        return _RecordedValues(values, frozenset())
    if not (search.version and search.version.is_external):
        with suppress(FileNotFoundError, ValidationError, yaml.YAMLError):
            return _RecordedValues(_read_config_params(store, search) | values, INFERRED_KEYS)
    return _RecordedValues(values, None)


def _read_config_params(store: Store, search: SearchReference) -> dict[str, str]:
    """Return the params of a search that releases up to 0.3.0 logged only as an experiment file."""
    # This imports the training workflow, which is slow.
    from ann_exp.workflows.train.search_params import make_config_params

    content = download_artifact(store, f"{search.run.info.artifact_uri}/experiment.yaml")
    return make_config_params(ExperimentConfig.model_validate(yaml.safe_load(content)))
