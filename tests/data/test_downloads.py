import functools
import hashlib
import http.server
import signal
import socket
import tarfile
import threading
import time

import pytest
import tensorflow_datasets as tfds
from tensorflow_datasets.datasets.imdb_reviews import imdb_reviews_dataset_builder as imdb

from maskgan_tf import UserError
from maskgan_tf.data import catalogue
from maskgan_tf.data.preparation import load_corpus
from maskgan_tf.data.settings import DataConfig
from tests import helpers


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setenv("MASKGAN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(catalogue, "PAUSE_SECONDS", 0)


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
    assert {name: len(split) for name, split in corpus.splits.items()} == {"train": 27, "valid": 3, "test": 20}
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
    monkeypatch.setattr(catalogue, "PTB_URL", url)
    with pytest.raises(UserError, match=r"(?s)Checksum.*data_path"):
        load_corpus(DataConfig(data_set="ptb"))
    monkeypatch.setattr(
        catalogue,
        "PTB_CHECKSUMS",
        dict.fromkeys(catalogue.PTB_CHECKSUMS, (len(content), hashlib.sha256(content).hexdigest())),
    )
    assert (
        load_corpus(DataConfig(data_set="ptb")).fingerprint()
        == load_corpus(DataConfig(data_set="ptb", data_path=tmp_path)).fingerprint()
    )


@pytest.mark.parametrize("listens", [False, True])
def test_a_refused_or_silent_download_ends_and_names_the_option(monkeypatch, listens):
    monkeypatch.setattr(catalogue, "SILENCE_SECONDS", (0.1, 0.1))
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
        url = f"http://127.0.0.1:{port.getsockname()[1]}/a.tar.gz"
        monkeypatch.setattr(imdb, "_DOWNLOAD_URL", url)
        monkeypatch.setattr(imdb.Builder, "url_infos", {url: tfds.download.checksums.UrlInfo(1, "0", "a.tar.gz")})
        with pytest.raises(UserError, match="data_path"):
            load_corpus(DataConfig(data_set="imdb"))


def leftovers(tmp_path):
    return [path.name for path in (tmp_path / "tfds").rglob("*")]


def misbehave(monkeypatch, *faults):
    """Makes the server answer its next requests with these functions of (handler, content)."""
    remaining = list(faults)
    serve = http.server.SimpleHTTPRequestHandler.do_GET

    def answer(handler):
        if not remaining:
            return serve(handler)
        with open(handler.translate_path(handler.path), "rb") as file:
            return remaining.pop(0)(handler, file.read())

    monkeypatch.setattr(http.server.SimpleHTTPRequestHandler, "do_GET", answer)
    return remaining


def send_half(handler, content):
    handler.send_response(200)
    handler.send_header("Content-Length", str(len(content)))
    handler.end_headers()
    handler.wfile.write(content[: len(content) // 2])


def test_a_download_outlasts_an_error_a_broken_transfer_and_a_stall(archive, monkeypatch):
    def stall(handler, content):
        send_half(handler, content)
        time.sleep(0.5)
        handler.wfile.write(content[len(content) // 2 :])

    monkeypatch.setattr(catalogue, "CONNECT_SECONDS", 0.3)
    monkeypatch.setattr(catalogue, "SILENCE_SECONDS", (30, 30, 30))
    remaining = misbehave(monkeypatch, lambda handler, _: handler.send_error(503), send_half, stall)
    assert load_corpus(DataConfig(data_set="imdb")).description["records"] == 30
    assert not remaining


def test_a_failed_download_leaves_nothing(archive, tmp_path, monkeypatch):
    misbehave(monkeypatch, *[send_half] * len(catalogue.SILENCE_SECONDS))
    with pytest.raises(UserError, match="Could not download"):
        load_corpus(DataConfig(data_set="imdb"))
    assert leftovers(tmp_path) == []


def test_ctrl_c_does_not_wait_for_a_download(archive, tmp_path, monkeypatch):
    stopped = threading.Event()

    def interrupt(handler, content):
        send_half(handler, content)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        stopped.wait()

    misbehave(monkeypatch, interrupt)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            load_corpus(DataConfig(data_set="imdb"))
    finally:
        stopped.set()
        signal.signal(signal.SIGINT, previous)
    assert leftovers(tmp_path) == []


@pytest.mark.parametrize(
    ("name", "folder", "message"),
    [
        ("imdb_reviews", "mistyped", "no folder .*mistyped"),
        ("imdb_reviews:9.9.9", None, r"9\.9\.9.*1\.0\.0"),
        ("ag_news_subset:9.9.9", None, r"only: 1\.0\.0"),
        ("imdb_reveiws", None, r"not found\. Did you mean tfds:imdb_reviews\?$"),
        ("", None, "Name a data set"),
    ],
)
def test_a_wrong_tfds_name_or_folder_is_explained(tmp_path, name, folder, message):
    with pytest.raises(UserError, match=message):
        catalogue.open_builder(name, folder and str(tmp_path / folder))
    assert not (tmp_path / "mistyped").exists()


def test_the_text_of_a_tfds_data_set_is_its_input():
    config = DataConfig(data_set="tfds:ag_news_subset", label_field="label")
    assert catalogue.choose_features(catalogue.open_builder("ag_news_subset", None), config) == ("description", "label")
