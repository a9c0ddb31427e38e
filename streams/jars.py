"""What it takes to run Apache Kafka: a Java, and Apache's own jars, fetched once."""

import os
import shutil
from collections.abc import Callable, Generator
from contextlib import contextmanager
from pathlib import Path

from jgo.env import EnvironmentBuilder
from jgo.maven import MavenContext, PythonResolver
from jgo.util.java import JavaLocator
from platformdirs import user_cache_path

from ..client.locks import file_lock
from ..schemas.errors import LoopwardenError

OnMessage = Callable[[str], None]

KAFKA_VERSION = "4.3.2"
# "!" stops jgo from using each POM as a BOM, by which log4j would force kafka-clients down to 3.9.
_ARTIFACTS = (
    f"org.apache.kafka:kafka_2.13:{KAFKA_VERSION}!",
    "org.apache.logging.log4j:log4j-slf4j-impl:2.25.5!",  # without it the broker logs nothing
)
_TOTAL_MB = 44
_REPORT_EVERY = 4_000_000  # bytes


def find_java() -> Path:
    """The Java of `JAVA_HOME` or `PATH` if it is new enough, or else one that jgo downloads."""
    try:
        return JavaLocator(java_version="17+").locate()
    except Exception as error:  # whatever the download met, the remedy is the same
        raise LoopwardenError(
            "the local Kafka needs Java 17 or later: none is in JAVA_HOME or PATH, and none could "
            "be downloaded. Install one (`apt install default-jre-headless`, "
            "`dnf install java-latest-openjdk-headless` or `brew install --cask temurin`)"
        ) from error


def cache_folder() -> Path:
    return Path(os.environ.get("LOOPWARDEN_CACHE_DIR") or user_cache_path("loopwarden")).absolute()


def kafka_jars(on_progress: OnMessage) -> Path:
    """The folder of Kafka's jars. An interrupted or concurrent download cannot damage it."""
    cache = cache_folder()
    jars = cache / f"kafka-{KAFKA_VERSION}"
    if jars.is_dir():
        return jars
    on_progress(f"Downloading Apache Kafka {KAFKA_VERSION} ({_TOTAL_MB} MB, only this once)")
    try:
        with file_lock(cache / "download.lock", wait=True):
            if not jars.is_dir():
                _download(jars, on_progress)
    except (OSError, RuntimeError, ValueError) as error:
        raise LoopwardenError(f"cannot download Apache Kafka into {cache}: {error}") from error
    return jars


def _download(jars: Path, on_progress: OnMessage) -> None:
    # jgo writes straight to a file's final name and trusts it ever after, so it works in a
    # folder that is never used twice.
    partial = jars.with_name("partial")
    shutil.rmtree(partial, ignore_errors=True)
    try:
        resolver = PythonResolver(progress_callback=_DownloadProgress(on_progress).file)
        maven = MavenContext(resolver, repo_cache=partial / "maven", timeout=60)
        found = EnvironmentBuilder(maven, partial / "jgo").from_endpoint("+".join(_ARTIFACTS))
        whole = partial / "jars"
        whole.mkdir()
        for jar in found.all_jars:
            shutil.copy(jar, whole)
        whole.rename(jars)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


class _DownloadProgress:
    """Adds up the bytes of all files, and reports every few megabytes."""

    def __init__(self, on_progress: OnMessage) -> None:
        self._on_progress = on_progress
        self._bytes = 0

    @contextmanager
    def file(self, name: str, size: int) -> Generator[Callable[[int], None]]:
        yield self._add

    def _add(self, count: int) -> None:
        before, self._bytes = self._bytes, self._bytes + count
        if self._bytes // _REPORT_EVERY > before // _REPORT_EVERY:
            done = min(self._bytes // 1_000_000, _TOTAL_MB)
            self._on_progress(f"Downloading Apache Kafka: {done} of {_TOTAL_MB} MB")
