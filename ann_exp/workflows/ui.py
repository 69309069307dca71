"""The `ui` command: serve the MLflow UI on loopback, and print the URL of each leaderboard."""

from ann_exp.errors import InputError, quote_names, suggest_name
from ann_exp.escaping import escape_control_characters
from ann_exp.progress import Progress
from ann_exp.tracking.registry.alias_history import refresh_version_descriptions
from ann_exp.tracking.registry.versions import list_model_names, normalize_model_name
from ann_exp.tracking.saved_views import list_leaderboard_paths
from ann_exp.tracking.store import open_store
from ann_exp.tracking.store_errors import redact_store_credentials, suppress_permission_error
from ann_exp.tracking.ui_server import run_local_server


def serve_leaderboard(name: str | None, port: int | None, progress: Progress) -> None:
    """Print the leaderboard URL of the experiment `name`, or of every experiment if it is None.

    Unless the store is a tracking server, serve the UI on `port` until the process is interrupted.
    """
    with open_store() as store:
        paths = list_leaderboard_paths(store)
        for model_name in list_model_names(store):
            if model_name in paths and (not name or model_name == normalize_model_name(name)):
                with suppress_permission_error():  # An alias may have been moved by hand.
                    refresh_version_descriptions(store, model_name)
    if name:
        experiment_name = normalize_model_name(name)
        if experiment_name not in paths:
            raise InputError(
                f"There is no search named {name!r}{suggest_name(name, paths)}. "
                f"There are: {quote_names(paths) or 'none'}."
            )
        paths = {name: paths[experiment_name]}

    if store.uri.startswith(("http://", "https://")):  # A tracking server has its own UI.
        _print_urls(redact_store_credentials(store.uri).rstrip("/"), paths)
        return
    progress.print_message("Starting the MLflow UI. Stop it with Ctrl-C.")
    with run_local_server(store.uri, port) as server:
        _print_urls(server.address, paths)
        server.wait()


def _print_urls(base_url: str, paths: dict[str, str]) -> None:
    """Print the URL of each experiment in `paths`, or the UI's home page if there is none."""
    for name, path in (paths or {"MLflow": ""}).items():
        print(escape_control_characters(f"{name}: {base_url}/{path}"), flush=True)
