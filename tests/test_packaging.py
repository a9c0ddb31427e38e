"""An editable install hides a package or a data file that the wheel lacks."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
NOT_SHIPPED = shutil.ignore_patterns("__pycache__", "js", ".*")


def test_a_wheel_built_from_the_docker_context_holds_every_module_and_data_file(tmp_path):
    source = tmp_path / "source"
    source.mkdir()
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    for name in (line[1:] for line in lines if line.startswith("!")):
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, source / name, ignore=NOT_SHIPPED)
        else:
            shutil.copy(ROOT / name, source)
    files = (path for path in source.glob("*/**/*") if path.is_file())
    expected = {f"loopwarden/{path.relative_to(source)}" for path in files}
    expected.remove("loopwarden/client/pyproject.toml")

    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path]
    result = subprocess.run(build, cwd=source, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr

    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected
