import json
import shlex

from loopwarden.schemas import encode
from tests.support.docs import block_with, code_blocks
from tests.support.patterns import edit, events, sh

PAGE = "docs/patterns.md"
RUN = events([edit(size=4), sh("pytest -q", "1 failed")], "run-7", agent="coder")
LINES = "".join(f"{encode(event).decode()}\n" for event in RUN)


def catalog_in(folder):
    return [json.loads(line) for line in (folder / "catalog.jsonl").read_text().splitlines()]


def test_the_manual(cli, tmp_path, capsys):
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs" / "events.jsonl").write_text(LINES)
    (tmp_path / "labels.jsonl").write_text('{"session_id": "run-7", "outcome": "success"}')
    done = cli(*shlex.split(block_with(PAGE, "loopwarden patterns"))[1:], cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert catalog_in(tmp_path / "report") == [json.loads(code_blocks(PAGE, "json")[0])]
    playbook = (tmp_path / "report" / "playbook.md").read_text("utf-8")
    assert "| verify | 1 | 0% of 1 | 0 | 1 | 100% of 1 |" in playbook
    assert "0% of 1" in done.stdout and "2 calls read" in done.stderr

    exec(block_with(PAGE, "PatternTracker()"), {})
    assert capsys.readouterr().out == code_blocks(PAGE, "text")[0]


def test_a_bad_file_is_named_and_the_others_are_still_read(cli, tmp_path):
    (tmp_path / "odd.json").write_text('{"hello": 1}')
    done = cli("patterns", tmp_path / "odd.json", "-", "--out", tmp_path / "a" / "b", input=LINES)
    assert done.returncode == 1 and "odd.json: unknown format" in done.stderr
    assert len(catalog_in(tmp_path / "a" / "b")) == 1


def test_it_can_run_again_on_the_folder_that_holds_its_output(cli, tmp_path):
    (tmp_path / "events.jsonl").write_text(LINES)
    runs = [cli("patterns", tmp_path, "--out", tmp_path / "out") for _ in range(2)]
    assert [done.returncode for done in runs] == [0, 0], runs[1].stderr
    assert len(catalog_in(tmp_path / "out")) == 1


def test_with_nothing_to_read_an_earlier_catalog_is_kept(cli, tmp_path):
    (tmp_path / "catalog.jsonl").write_text("{}\n")
    done = cli("patterns", "missing.jsonl", "--out", tmp_path)
    assert done.returncode == 1 and "missing.jsonl" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["catalog.jsonl"]
    assert catalog_in(tmp_path) == [{}]


def test_a_folder_that_cannot_be_made_is_one_line(cli, tmp_path):
    (tmp_path / "file").touch()
    done = cli("patterns", "-", "--out", tmp_path / "file" / "out", input=LINES)
    assert done.returncode == 1 and "cannot write to" in done.stderr
    assert "Traceback" not in done.stderr
