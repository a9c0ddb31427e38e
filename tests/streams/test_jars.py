"""The real jgo, against a small Maven repository that the test serves."""

import hashlib
import io
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cjdk
import pytest
from jgo.maven import MavenContext

from loopwarden.schemas.errors import LoopwardenError
from loopwarden.streams import jars


def jar_bytes():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as jar:
        jar.writestr("filler", bytes(2_500_000))
    return buffer.getvalue()


JAR = jar_bytes()


class Repository(BaseHTTPRequestHandler):
    def do_GET(self):
        *group, artifact, version, name = self.path.strip("/").split("/")
        pom = (
            f"<project><groupId>{'.'.join(group)}</groupId><artifactId>{artifact}</artifactId>"
            f"<version>{version}</version></project>"
        )
        body = JAR if ".jar" in name else pom.encode()
        if name.endswith(".sha1"):
            body = hashlib.sha1(body).hexdigest().encode()
        self.server.asked.append(name)
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:1000] if self.server.breaks and body is JAR else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def repository(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Repository) as server:
        server.asked, server.breaks = [], False
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        ours = {"test": f"http://127.0.0.1:{server.server_port}"}
        monkeypatch.setattr(jars, "MavenContext", partial(MavenContext, remote_repos=ours))
        monkeypatch.setenv("LOOPWARDEN_CACHE_DIR", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


def test_starts_at_the_same_time_share_one_download(repository):
    said = []
    with ThreadPoolExecutor(3) as threads:
        (folder,) = set(threads.map(jars.kafka_jars, [said.append] * 3))
    assert [jar.read_bytes() == JAR for jar in folder.iterdir()] == [True, True]
    assert sum(name.endswith(".jar") for name in repository.asked) == 2
    assert "Downloading Apache Kafka: 4 of 44 MB" in said

    repository.asked.clear()
    assert jars.kafka_jars(pytest.fail) == folder
    assert not repository.asked


def test_a_broken_download_leaves_nothing_to_trust(repository, tmp_path):
    repository.breaks = True
    with pytest.raises(LoopwardenError, match="cannot download Apache Kafka"):
        jars.kafka_jars(print)
    assert not list(tmp_path.rglob("*.jar"))

    repository.breaks = False
    assert all(jar.read_bytes() == JAR for jar in jars.kafka_jars(print).iterdir())


def test_what_a_killed_download_left_is_not_used(repository, tmp_path):
    version = jars.KAFKA_VERSION
    half = tmp_path / f"partial/maven/org/apache/kafka/kafka_2.13/{version}"
    half.mkdir(parents=True)
    (half / f"kafka_2.13-{version}.jar").write_bytes(JAR[:1000])
    assert all(jar.read_bytes() == JAR for jar in jars.kafka_jars(print).iterdir())


def test_with_no_java_it_says_how_to_get_one(monkeypatch, tmp_path):
    def offline(**_):
        raise OSError("network is unreachable")

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.setattr(cjdk, "java_home", offline)
    with pytest.raises(LoopwardenError, match=r"needs Java 17 or later.*apt install"):
        jars.find_java()
