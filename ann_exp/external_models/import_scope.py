"""Isolate the imports of each external model, by swapping `sys.modules` and `sys.path` entries.

MLflow puts a model's code on `sys.path` and leaves it there. Python caches modules by name, so a
second model that ships a `features.py` would run the first model's.
"""

import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from cloudpickle import cloudpickle

_import_state_lock = threading.RLock()  # `sys.modules` and `sys.path` are process-wide.


class ImportScope:
    """The modules and `sys.path` entries of one model, which are visible only while it is active.

    Every module that is imported from under `model_directory` belongs to the scope. The modules in
    `code_directories` also take precedence over the caller's modules of the same names.
    """

    def __init__(self, model_directory: Path, code_directories: Sequence[Path]) -> None:
        self._directories = {model_directory, model_directory.resolve()}
        self._path_entries = [str(directory) for directory in code_directories]
        self._modules: dict[str, ModuleType] = {}
        self._top_level_names = {
            name for directory in code_directories for name in _list_module_names(directory)
        }

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Make the model's modules and path entries visible, and restore the caller's on exit.

        Models can import lazily, so wrap every prediction call as well as the load.
        """
        with _import_state_lock:
            shadowed_modules = {
                name: sys.modules.pop(name)
                for name in list(sys.modules)
                if name.partition(".")[0] in self._top_level_names
            }
            outer_names = set(sys.modules)
            sys.modules.update(self._modules)
            sys.path[:0] = self._path_entries
            try:
                yield
            finally:
                self._remove_model_imports(set(sys.modules) - outer_names)
                sys.modules.update(shadowed_modules)

    def _remove_model_imports(self, new_names: set[str]) -> None:
        """Move the model's modules among `new_names`, and its path entries, out of `sys`."""
        self._top_level_names |= {
            name for name in new_names if "." not in name and self._is_model_module(name)
        }
        self._modules = {
            name: sys.modules.pop(name)
            for name in new_names
            if name.partition(".")[0] in self._top_level_names
        }
        self._path_entries = list(dict.fromkeys(filter(self._is_model_path, sys.path)))
        sys.path[:] = [entry for entry in sys.path if entry not in self._path_entries]

    def _is_model_module(self, name: str) -> bool:
        spec = getattr(sys.modules.get(name), "__spec__", None)
        if spec is None:
            return False
        locations = spec.submodule_search_locations or [spec.origin or ""]
        return any(map(self._is_model_path, locations))

    def _is_model_path(self, path: str) -> bool:
        return any(Path(path).is_relative_to(directory) for directory in self._directories)


def _list_module_names(directory: Path) -> set[str]:
    """Return the top-level modules and packages in `directory`, except the standard library's."""
    names = {file.relative_to(directory).parts[0] for file in directory.rglob("*.py")}
    return {name.removesuffix(".py") for name in names} - sys.stdlib_module_names - {"__main__"}


@contextmanager
def isolate_pickled_classes() -> Iterator[None]:
    """Make cloudpickle build new classes for the model that is being loaded.

    Two models that one script or notebook saved carry the same ID for a class that it defined.
    cloudpickle would reuse the first model's class, and bind its methods to the second's modules.
    """
    classes = cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID
    outer_classes = dict(classes)
    classes.clear()
    try:
        yield
    finally:
        classes.update(outer_classes)
