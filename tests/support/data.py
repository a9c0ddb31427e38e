"""Outside data: recorded runs, cases and transcripts that are not part of the project."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
DATA = Path(os.environ.get("LOOPWARDEN_DATA", ROOT.parent / "shared"))


def needs(folder):
    """A mark that skips the test where that part of the outside data is absent."""
    reason = f"outside data: no {folder}/ in {DATA} (set LOOPWARDEN_DATA)"
    return pytest.mark.skipif(not (DATA / folder).is_dir(), reason=reason)
