"""The schema of an experiment, as pydantic models: the table, the task and the search.

The field names are the keys of an experiment's YAML file and the keywords of `ann_exp.train`. They
are also hashed into a search's fingerprint, so they cannot be renamed.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from ann_exp.config.labels import LabelText, RunName, UserTags
from ann_exp.errors import InputError, quote_names, suggest_name
from ann_exp.runtime.parsing.column_types import COLUMN_TYPES
from ann_exp.urls import is_url, redact_url

DEFAULT_WIN_SHARE = 0.8
MAX_LAYER_COUNT = 8
MAX_LAYER_WIDTH = 2048
MAX_EPOCH_COUNT = 100_000
_MAX_LISTED_KEY_COUNT = 30


def _coerce_to_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _coerce_to_range(value: Any) -> Any:
    """Accept `[low, high]`, or one value that is both bounds, in place of a `Range`."""
    if isinstance(value, dict | Range):
        return value
    if not isinstance(value, list):
        return {"low": value, "high": value}
    if len(value) != 2:
        raise ValueError("give one value, or a range as [lowest, highest]")
    return {"low": value[0], "high": value[1]}


def _coerce_to_path_unless_url(value: Any) -> Any:
    return Path(value) if isinstance(value, str) and not is_url(value) else value


def _split_on_commas(value: Any) -> list[str]:
    return [item for text in _coerce_to_list(value) for item in str(text).split(",")]


def _normalize_choice(value: Any) -> Any:
    return value.strip().lower().replace("-", "_") if isinstance(value, str) else value


def describe_unknown_key(settings: Mapping[Any, Any], section: type[BaseModel]) -> str | None:
    """Return a message on the first key of `settings` that is no field of `section`, or None."""
    for key in settings:
        if key not in section.model_fields:
            hint = suggest_name(str(key), section.model_fields)
            if not hint:
                hint = f"; use {quote_names(section.model_fields, _MAX_LISTED_KEY_COUNT)}"
            return f"unknown key {key!r}{hint}"
    return None


class ConfigSection(BaseModel):
    """An immutable group of settings. An unknown key is an error, and None means the default."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, settings: Any) -> Any:
        if not isinstance(settings, dict):
            return settings
        message = describe_unknown_key(settings, cls)
        if message:
            raise ValueError(message)
        return {key: value for key, value in settings.items() if value is not None}


class Range(ConfigSection):
    """A closed interval of hyperparameter values."""

    low: int | float
    high: int | float

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.low > self.high:
            raise ValueError("the lowest value must come first")
        return self

    def clip(self, value: float) -> float:
        """Return the number in this range that is nearest to `value`."""
        return min(max(value, self.low), self.high)


_NORMALIZE_CHOICE = BeforeValidator(_normalize_choice)

Effort = Literal["low", "normal", "high"]
RangeField = Annotated[Range, BeforeValidator(_coerce_to_range)]
NameList = Annotated[tuple[str, ...], BeforeValidator(_coerce_to_list)]
PositiveCount = Annotated[int, Field(ge=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
OptimizerName = Annotated[Literal["adam", "adamw", "muon", "rmsprop", "sgd"], _NORMALIZE_CHOICE]
HeadName = Annotated[Literal["steps", "linear", "log"], _NORMALIZE_CHOICE]
ScalingName = Annotated[Literal["robust", "standard", "minmax", "none"], _NORMALIZE_CHOICE]
TaskName = Annotated[Literal["binary", "multiclass", "regression"], _NORMALIZE_CHOICE]
ColumnTypeName = Annotated[Literal[*COLUMN_TYPES, "id"], _NORMALIZE_CHOICE]  # type: ignore[valid-type]
FailCondition = Annotated[Literal["refused"], _NORMALIZE_CHOICE]

_CHOICE_LIST = (BeforeValidator(_coerce_to_list), Field(min_length=1))
OptimizerChoices = Annotated[tuple[OptimizerName, ...], *_CHOICE_LIST]
BatchSizeChoices = Annotated[tuple[PositiveCount, ...], *_CHOICE_LIST]
HeadChoices = Annotated[tuple[HeadName, ...], *_CHOICE_LIST]


class HiddenLayerConfig(ConfigSection):
    """One hidden layer of a fixed architecture."""

    width: Annotated[int, Field(ge=1, le=MAX_LAYER_WIDTH)]
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0


HiddenLayers = Annotated[
    tuple[HiddenLayerConfig, ...], Field(min_length=1, max_length=MAX_LAYER_COUNT)
]


class SpaceConfig(ConfigSection):
    """The user's search space. An omitted key gets a default from `tuning.search_space`."""

    layers: RangeField | None = None
    width: RangeField | None = None
    dropout: RangeField | None = None
    hidden: HiddenLayers | None = None
    optimizer: OptimizerChoices = ("adamw", "muon", "adam", "rmsprop", "sgd")
    learning_rate: RangeField | None = None
    weight_decay: RangeField | None = None
    batch_size: BatchSizeChoices | None = None
    epochs: RangeField | None = None
    head: HeadChoices | None = None

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        _check_integer_range("layers", self.layers, MAX_LAYER_COUNT)
        _check_integer_range("width", self.width, MAX_LAYER_WIDTH)
        _check_integer_range("epochs", self.epochs, MAX_EPOCH_COUNT)
        if self.dropout and not 0 <= self.dropout.low <= self.dropout.high < 1:
            raise ValueError("dropout takes numbers from 0 to below 1")
        if self.learning_rate and self.learning_rate.low <= 0:
            raise ValueError("learning_rate takes numbers above 0")
        if self.weight_decay and self.weight_decay.low < 0:
            raise ValueError("weight_decay cannot be negative")
        if self.hidden and (self.layers or self.width or self.dropout):
            raise ValueError("hidden fixes the layers, so leave out layers, width and dropout")
        return self


def _check_integer_range(name: str, bounds: Range | None, maximum: int) -> None:
    if bounds is None:
        return
    has_integer_bounds = bounds.low % 1 == 0 and bounds.high % 1 == 0
    if not has_integer_bounds or bounds.low < 1 or bounds.high > maximum:
        raise ValueError(f"{name} takes integers from 1 to {maximum:,}")


class NetworkConfig(ConfigSection):
    """The preprocessing and training settings that every trial has in common."""

    # A textbook network: no bins, learned input scale, weight averaging or temperature scaling.
    plain: bool = False
    scaling: ScalingName = "robust"
    drop_first: bool = False  # as in `pandas.get_dummies`
    initializer: Annotated[Literal["glorot", "uniform"], _NORMALIZE_CHOICE] = "glorot"
    schedule: Annotated[Literal["cosine", "constant"], _NORMALIZE_CHOICE] = "cosine"
    early_stopping: bool = True
    patience: PositiveCount | None = None
    min_delta: Annotated[float, Field(ge=0)] = 0.0


class SplitConfig(ConfigSection):
    """How rows are assigned to the holdout set and to the cross-validation folds."""

    holdout: Annotated[float, Field(gt=0, le=0.9)] = 0.2
    folds: Annotated[int, Field(ge=1, le=20)] | None = None  # by default, fewer for many rows
    validation: Annotated[float, Field(ge=0, le=0.9)] = 0.2
    group: str | None = None
    time: str | None = None
    random_state: Seed | None = None

    @model_validator(mode="after")
    def _check_single_method(self) -> Self:
        if self.time and (self.group or self.random_state is not None):
            raise ValueError("time cannot be combined with group or random_state")
        return self


class DownloadConfig(ConfigSection):
    """The URL and the checksum of a built-in dataset that is not shipped with the package."""

    url: str
    sha256: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


class SourceConfig(ConfigSection):
    """Where the tables are, and how they are parsed. An in-memory table has no entry here."""

    data: Annotated[Path | str, BeforeValidator(_coerce_to_path_unless_url)] | None = None
    query: str | None = None  # `data` is then a database URL
    download: DownloadConfig | None = None
    test_data: Path | None = None
    encoding: str = "utf-8"
    decimal: Literal["point", "comma"] | None = None
    date_order: Literal["day-first", "month-first"] | None = None


class PartialTaskConfig(ConfigSection):
    """A `TaskConfig` whose target may not be known yet."""

    target: str | None = None
    task: TaskName | None = None
    positive: str | None = None
    id: NameList = ()
    features: NameList = ()  # by default, every column that inference finds usable
    drop: NameList = ()
    keep: NameList = ()
    columns: dict[str, ColumnTypeName] = {}
    missing: dict[str, NameList] = {}
    split: SplitConfig = SplitConfig()
    weight: str | None = None
    cost_fp: Annotated[float, Field(gt=0)] | None = None
    cost_fn: Annotated[float, Field(gt=0)] | None = None
    by: NameList = ()

    @property
    def costs(self) -> tuple[float, ...]:
        """The costs of a false positive and a false negative, or nothing if they are not set."""
        return (self.cost_fp, self.cost_fn) if self.cost_fp and self.cost_fn else ()


class TaskConfig(PartialTaskConfig):
    """What to predict from which columns, and how the predictions are evaluated."""

    target: str


class SearchConfig(ConfigSection):
    """The hyperparameter search, and the model that is built from its trials."""

    network: NetworkConfig = NetworkConfig()
    space: SpaceConfig = SpaceConfig()
    metric: Annotated[str, _NORMALIZE_CHOICE] | None = None
    effort: Annotated[Effort, _NORMALIZE_CHOICE] = "normal"
    trials: PositiveCount | None = None  # by default, until the ensemble stops improving
    timeout: Annotated[float, Field(gt=0)] | None = None
    seed: Seed = 0
    workers: PositiveCount | None = None
    round_size: PositiveCount = 4
    ensemble: bool = True
    refit: bool | None = None  # by default, true with a time split
    logged_models: Annotated[int, Field(ge=1, le=10)] = 3


class ModelNameConfig(ConfigSection):
    """The name of both the MLflow experiment and the registered model."""

    name: str

    @model_validator(mode="after")
    def _check_name(self) -> Self:
        has_valid_characters = re.fullmatch(r"[^/\\:@%#?'\"\x00-\x1f]{1,100}", self.name)
        if not has_valid_characters or not self.name.strip(".") or self.name != self.name.strip():
            raise ValueError(
                f"name {self.name!r} cannot name a model: use up to 100 characters, "
                "without / \\ : @ % # ?, quotes, or spaces at either end"
            )
        return self


class LabelConfig(ConfigSection):
    """The labels of a search's run and of its version. They change no fingerprint."""

    run_name: RunName | None = None
    description: LabelText = ""
    tags: UserTags = {}


class PartialExperimentConfig(
    LabelConfig, ModelNameConfig, SearchConfig, PartialTaskConfig, SourceConfig
):
    """An experiment as one command states it. The registered model may supply the target."""

    register_model: bool = True  # the option `register`, which is a method of pydantic's metaclass
    win_share: Annotated[float, Field(ge=0.5, lt=1)] = DEFAULT_WIN_SHARE
    hold: bool = False
    fail_on: Annotated[tuple[FailCondition, ...], BeforeValidator(_split_on_commas)] = ()

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if (self.cost_fp is None) != (self.cost_fn is None):
            raise ValueError("give both --cost-fp and --cost-fn: the threshold follows their ratio")
        if self.split.folds == 1 and self.split.validation == 0 and self.trials != 1:
            raise ValueError("trials must be 1 when there are no validation rows to choose by")
        return self


class ExperimentConfig(PartialExperimentConfig, TaskConfig):
    """A complete experiment. Its keys are flat, and each step takes the base class it needs."""

    target: str

    def to_yaml(self) -> str:
        """Return the text of an experiment file for this experiment, without any credentials."""
        settings = self.model_dump(mode="json", exclude_none=True, exclude={"download"})
        if is_url(self.data):
            settings["data"] = redact_url(settings["data"])
        return yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)


class EvaluationOptions(ConfigSection):
    """The options of `evaluate` that name columns. They mean the same as in `TaskConfig`."""

    id: NameList = ()
    keep: NameList = ()
    missing: dict[str, NameList] = {}
    by: NameList = ()


def parse_fail_on(value: Any, *allowed: str) -> list[str]:
    """Return the conditions in `value`, a command's --fail-on. Each must be in `allowed`."""
    conditions = [_normalize_choice(item) for item in _split_on_commas(value or [])]
    unknown = [condition for condition in conditions if condition not in allowed]
    if unknown:
        raise InputError(
            f"Here --fail-on takes {' or '.join(allowed)}, not {quote_names(unknown)}."
        )
    return conditions
