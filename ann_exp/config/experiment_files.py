"""Find and parse experiment files in YAML, both the user's and the built-in ones."""

from pathlib import Path
from typing import Any

import yaml

from ann_exp.config.experiment import ExperimentConfig, describe_unknown_key
from ann_exp.config.short_options import expand_short_options
from ann_exp.errors import InputError, suggest_name
from ann_exp.urls import is_url

BUILT_IN_DATASETS = ("diabetes", "churn", "heart_failure")

# A wheel has the experiments inside the package, and a checkout has them beside it.
_PACKAGE_DIRECTORY = Path(__file__).parent.parent
EXPERIMENTS_DIRECTORY = next(
    directory
    for directory in (_PACKAGE_DIRECTORY / "experiments", _PACKAGE_DIRECTORY.parent / "experiments")
    if directory.is_dir()
)


class _StringLoader(yaml.SafeLoader):
    """A YAML loader that leaves scalars as strings, and rejects duplicate keys.

    Pydantic converts each string to its field's type, so `no`, `007` and `1e-3` are not misread.
    """

    yaml_implicit_resolvers = {  # noqa: RUF012
        first_character: [
            (tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))
        ]
        for first_character, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen_keys = []
        for key, _ in node.value:
            if key.value in seen_keys:
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value!r} is given twice", problem_mark=key.start_mark
                )
            seen_keys.append(key.value)
        return super().construct_mapping(node, deep)


def list_built_in_experiments() -> list[str]:
    """Return the names of the built-in experiments, such as `diabetes` and `tutorials/churn`."""
    files = sorted(EXPERIMENTS_DIRECTORY.rglob("*.yaml"))
    return [file.relative_to(EXPERIMENTS_DIRECTORY).with_suffix("").as_posix() for file in files]


def find_experiment_file(dataset: str | Path | None) -> Path | None:
    """Return the experiment file that `dataset` names, or None if it names a table or a database.

    Raise `InputError` if `dataset` is neither a built-in name, a URL nor an existing path.
    """
    if dataset is None or is_url(dataset):
        return None
    built_in_names = list_built_in_experiments()
    if dataset in built_in_names:
        return EXPERIMENTS_DIRECTORY / f"{dataset}.yaml"
    path = Path(dataset)
    if not path.exists():
        known_names = [*built_in_names, *map(str, path.parent.glob("*.*"))]
        raise InputError(
            f"There is no file or built-in dataset {str(dataset)!r}"
            f"{suggest_name(str(dataset), known_names)}. Built in: {', '.join(built_in_names)}."
        )
    return path if path.suffix.lower() in (".yaml", ".yml") else None


def read_experiment_file(file: Path) -> dict[str, Any]:
    """Return the unvalidated settings in `file`, with table paths resolved against its parent."""
    try:
        document = yaml.load(file.read_bytes(), _StringLoader)
    except yaml.MarkedYAMLError as error:
        line_number = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{file}, line {line_number}: not valid YAML: {error.problem}.") from None
    except yaml.YAMLError:
        raise InputError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}.") from None
    if not isinstance(document, dict):
        raise InputError(f"{file} must hold settings, such as `data: my.csv` and `target: y`.")

    settings = expand_short_options(document)
    message = describe_unknown_key(settings, ExperimentConfig)
    if message:
        raise InputError(f"{file}: {message}")
    for key in ("data", "test_data"):
        if isinstance(settings.get(key), str) and not is_url(settings[key]):
            settings[key] = file.parent / Path(settings[key]).expanduser()
    return settings
