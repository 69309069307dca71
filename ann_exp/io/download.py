"""Find a local copy of a dataset, or download it to the user's cache and verify its SHA-256."""

import os
from pathlib import Path

from platformdirs import user_cache_path

from ann_exp.config.experiment import DownloadConfig
from ann_exp.errors import InputError
from ann_exp.io.reading import compute_source_hash

_DOWNLOAD_TIMEOUT_SECONDS = 20


def resolve_download(path: Path, download: DownloadConfig) -> Path:
    """Return a local path for the dataset `path`, and fetch `download.url` if there is none.

    The search order is `path` itself, the directory `ANN_EXP_DATA`, and the cache.
    """
    if path.is_file():
        return path
    data_directory = os.environ.get("ANN_EXP_DATA")
    if data_directory and Path(data_directory, path.name).is_file():
        return Path(data_directory, path.name)
    cached_path = user_cache_path("ann-exp") / "data" / path.name
    if cached_path.is_file() and compute_source_hash(cached_path) == download.sha256:
        return cached_path
    return _download_file(download, cached_path)


def _download_file(download: DownloadConfig, destination: Path) -> Path:
    import pooch  # It is slow to import, and seldom needed.

    try:
        downloaded_path = pooch.retrieve(
            url=download.url,
            known_hash=download.sha256,
            fname=destination.name,
            path=destination.parent,
            downloader=pooch.HTTPDownloader(timeout=_DOWNLOAD_TIMEOUT_SECONDS),
        )
    except (OSError, ValueError) as error:
        reason = "SHA-256 mismatch" if type(error) is ValueError else type(error).__name__
        raise InputError(
            f"{destination.name} could not be downloaded ({reason}). Get {download.url} and save "
            f"it as {destination}, or as {destination.name} in the directory ANN_EXP_DATA."
        ) from error
    return Path(downloaded_path)
