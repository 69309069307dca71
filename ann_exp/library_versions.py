"""Look up the versions of Python and the main libraries, which each search logs."""

import platform
from functools import cache
from importlib.metadata import PackageNotFoundError, version

_LIBRARIES = (
    "ann-exp",
    "mlflow",
    "tensorflow",
    "keras",
    "optuna",
    "numpy",
    "pandas",
    "scikit-learn",
)


@cache
def get_library_versions() -> dict[str, str]:
    """Return the installed version of each library, and of "python", without importing any."""
    versions = {name: _get_distribution_version(name) for name in _LIBRARIES}
    return versions | {"python": platform.python_version()}


def _get_distribution_version(name: str) -> str:
    try:
        return version(name)
    except PackageNotFoundError:
        return version(f"{name}-cpu")  # On some platforms TensorFlow is `tensorflow-cpu`.
