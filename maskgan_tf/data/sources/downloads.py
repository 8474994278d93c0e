"""Downloads through TFDS that outlast a stall, fail soon when offline, and leave nothing half done.

TFDS has no setting for any of this. It sets no time limit, tries a dead host for minutes, never retries a
broken transfer, and downloads in threads that Ctrl-C must wait for. So its downloader is patched while it runs.
"""

import contextlib
import functools
import logging
import shutil
import sys
import time
from pathlib import Path
from unittest import mock

import requests
import tensorflow_datasets as tfds
from tensorflow_datasets.core.download import downloader

from maskgan_tf.errors import UserError

log = logging.getLogger(__name__)

CONNECT_SECONDS = 4.0
SILENCE_SECONDS = (8.0, 16.0, 60.0, 60.0, 60.0)  # How long a server may send nothing, at each try.
PAUSE_SECONDS = 0.5  # Before the second try, and longer before each later one.
GIVE_UP_SECONDS = 12.0  # No new try begins after this, unless some of the file has come.


def prepare(builder: tfds.core.DatasetBuilder, local_option: str) -> None:
    """Downloads and prepares a data set, unless that is done. `local_option` tells how to do without."""
    if builder.is_prepared():
        return
    root = Path(builder.data_dir_root)
    scratch_folders: list[Path] = []

    def download(tool: downloader._Downloader, url: str, destination: Path, verify: bool = True) -> object:
        """Works in the caller's thread, where Ctrl-C arrives."""
        scratch_folders.append(Path(destination))
        tool._pbar_url.update_total(1)
        return downloader.promise.Promise.resolve(_download_with_retries(tool, url, destination, verify))

    try:
        with (
            mock.patch.object(downloader, "MAX_RETRIES", 0),
            mock.patch.object(downloader._Downloader, "download", download),
            contextlib.redirect_stdout(sys.stderr),
        ):
            builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
    except Exception as error:  # TFDS lets through whatever the network, a checksum or a builder raises.
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"
        raise UserError(f"Could not download {builder.name}: {cause}\nUse a local copy: {local_option}.") from None
    finally:
        for folder in scratch_folders:
            shutil.rmtree(folder, ignore_errors=True)
        for folder in (root / builder.name, root / "downloads" / builder.name):
            _remove_if_without_data(folder)
        for folder in (root / "downloads" / "extracted", root / "downloads"):
            with contextlib.suppress(OSError):
                folder.rmdir()  # Only if it is empty.


def _download_with_retries(
    tool: downloader._Downloader, url: str, destination: Path, verify: bool
) -> downloader.DownloadResult:
    started = time.monotonic()
    for attempt, silence in enumerate(SILENCE_SECONDS, 1):
        open_url = functools.partial(downloader._open_url, timeout=(CONNECT_SECONDS, silence))
        try:
            with mock.patch.object(downloader, "_open_url", open_url):
                return tool._sync_download(url, destination, verify)
        except requests.RequestException as error:
            has_begun = any(Path(destination).iterdir())
            is_hopeless = not has_begun and time.monotonic() - started > GIVE_UP_SECONDS
            if is_hopeless or attempt == len(SILENCE_SECONDS):
                raise
            log.info("Downloading %s failed (%s). Trying again.", url, type(error).__name__)
            time.sleep(PAUSE_SECONDS * attempt)
    raise AssertionError("The last try returns or raises.")


def _remove_if_without_data(folder: Path) -> None:
    """TFDS makes a data set's folders, and a note of its default configuration, before it has any data."""
    paths = list(folder.rglob("*"))
    is_in_use = any(path.is_symlink() or "incomplete" in path.name or ".tmp." in path.name for path in paths)
    if not is_in_use and not any(path.is_file() and path.parent.name != ".config" for path in paths):
        shutil.rmtree(folder, ignore_errors=True)
