import functools
import hashlib
import http.server
import socket
import tarfile
import threading

import pytest
import tensorflow_datasets as tfds
from tensorflow_datasets.datasets.imdb_reviews import imdb_reviews_dataset_builder as imdb

from maskgan_tf import UserError
from maskgan_tf.config import DataConfig
from maskgan_tf.data import downloads
from maskgan_tf.data.preparation import load_corpus
from tests import helpers


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setenv("MASKGAN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def url(tmp_path):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def archive(tmp_path, url, monkeypatch):
    for part in ("train/pos", "train/neg", "train/unsup", "test/pos", "test/neg"):
        (tmp_path / "aclImdb" / part).mkdir(parents=True)
        for number, text in enumerate(helpers.reviews(10)):
            (tmp_path / "aclImdb" / part / f"{number}_1.txt").write_text(f"{text}<br /><br />{part[:5].strip('/')}")
    path = tmp_path / "aclImdb_v1.tar.gz"
    with tarfile.open(path, "w:gz") as packed:
        packed.add(tmp_path / "aclImdb", "aclImdb")
    monkeypatch.setattr(imdb, "_DOWNLOAD_URL", f"{url}/{path.name}")
    monkeypatch.setattr(
        imdb.Builder, "url_infos", {f"{url}/{path.name}": tfds.download.checksums.compute_url_info(path)}
    )
    return path


@pytest.mark.parametrize("local", [None, "aclImdb_v1.tar.gz", "aclImdb"])
def test_imdb_from_tfds_an_archive_or_a_folder(archive, local):
    corpus = load_corpus(DataConfig(data_set="imdb", data_path=local and archive.parent / local, label_field="label"))
    assert {name: len(split) for name, split in corpus.splits.items()} == {"train": 28, "valid": 2, "test": 20}
    assert not {"br", "<", "test"} & set(corpus.vocabulary.tokens)
    assert all(record[-2] == corpus.vocabulary.tokens.index("train") for record in corpus.splits["valid"].records())
    assert list(corpus.vocabulary.labels) == ["neg", "pos"]


def test_any_tfds_text_data_set(archive):
    corpus = load_corpus(DataConfig(data_set="tfds:imdb_reviews", text_field="TEXT", label_field="Label"))
    assert len(corpus.splits["train"]) + len(corpus.splits["valid"]) == 20
    assert list(corpus.vocabulary.labels) == ["neg", "pos"]


def test_ptb_downloads_in_order_and_checks_its_checksums(tmp_path, url, monkeypatch):
    content = "".join(f" w{n} follows \n" for n in range(40)).encode()
    for split in ("train", "valid", "test"):
        (tmp_path / f"ptb.{split}.txt").write_bytes(content)
    monkeypatch.setattr(downloads, "PTB_URL", url)
    with pytest.raises(UserError, match=r"(?s)Checksum.*--data_path"):
        load_corpus(DataConfig(data_set="ptb"))
    monkeypatch.setattr(
        downloads,
        "PTB_CHECKSUMS",
        dict.fromkeys(downloads.PTB_CHECKSUMS, (len(content), hashlib.sha256(content).hexdigest())),
    )
    assert (
        load_corpus(DataConfig(data_set="ptb")).fingerprint()
        == load_corpus(DataConfig(data_set="ptb", data_path=tmp_path)).fingerprint()
    )


@pytest.mark.parametrize("listens", [False, True])
def test_a_refused_or_silent_download_ends_and_names_the_option(monkeypatch, listens):
    monkeypatch.setattr(downloads, "SILENCE_SECONDS", 0.2)
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
        monkeypatch.setattr(imdb, "_DOWNLOAD_URL", f"http://127.0.0.1:{port.getsockname()[1]}/a.tar.gz")
        with pytest.raises(UserError, match="--data_path"):
            load_corpus(DataConfig(data_set="imdb"))
