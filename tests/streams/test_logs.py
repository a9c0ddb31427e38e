import json
import subprocess
import sys

SCRIPT = """
import logging, sys
from loopwarden.streams import logs

logs.configure("info", sys.argv[1])
logging.getLogger("aiokafka.conn").error("Unable to connect")
for _ in range(1000):
    logging.getLogger("loopwarden.x").warning("Rejected", extra={"reason": "a\\n\\x1b[2Jb"})
"""


def logged(style):
    done = subprocess.run([sys.executable, "-c", SCRIPT, style], capture_output=True, check=True)
    return done.stderr.decode().splitlines()


def test_json_lines_have_fields_and_a_flood_is_cut_short():
    lines = [json.loads(line) for line in logged("json")]
    assert len(lines) == 10
    assert lines[0] | {"time": ""} == {
        "time": "",
        "level": "warning",
        "message": "Rejected",
        "reason": "a\n\x1b[2Jb",
    }


def test_text_lets_no_control_character_through():
    lines = logged("text")
    assert len(lines) == 10
    assert all("WARNING Rejected reason=" in line and line.isprintable() for line in lines)
