import subprocess
import sys
from datetime import UTC, datetime

import pytest

from loopwarden.client import Prices
from loopwarden.schemas import LoopwardenError, ModelTurn, ToolCall
from tests.support.docs import code_blocks, run_python

MILLION = 1_000_000


def cost(model, prices=None, **fields):
    return (prices or Prices()).priced(ModelTurn(session_id="s", model=model, **fields)).cost_usd


def loaded(tmp_path, text):
    (path := tmp_path / "prices.toml").write_text(text)
    return Prices.load(path)


@pytest.mark.parametrize(
    ("model", "provider", "dollars"),
    [
        ("gpt-4o-2024-08-06", None, 2.5),
        ("openai:GPT-4o", None, 2.5),
        ("gpt-4o", "openai.responses", 2.5),
        ("gpt-4o", "our-proxy", 2.5),
        ("claude-sonnet-4-5", "openai", 3),
        ("anthropic/claude-sonnet-4-5", None, 3),
        ("openrouter/anthropic/claude-sonnet-4.5", None, 3),
        ("us.anthropic.claude-sonnet-4-20250514-v1:0", None, 3),
        ("bedrock/amazon.nova-pro-v1:0", None, 0.8),
        ("models/gemini-2.5-flash", "google_genai", 0.3),
    ],
)
def test_a_model_is_known_however_it_is_named(model, provider, dollars):
    assert cost(model, provider=provider, input_tokens=1000) == pytest.approx(dollars / 1000)


@pytest.mark.parametrize(
    ("given", "cached", "made", "total", "dollars"),
    [
        (4, 2, 1, None, 2 * 2.5 + 2 * 1.25 + 10),
        (None, None, None, 4, 4 * 2.5),  # a total alone is input
        (None, None, 1, 4, 3 * 2.5 + 10),
        (1, None, 1, 4, 2.5 + 3 * 10),  # reasoning that is left out of the output
        (1, 4, 0, None, 2.5 + 4 * 1.25),  # cached tokens that are counted apart
        (2, None, 2, 1, 2 * 2.5 + 2 * 10),
    ],
)
def test_counts_in_millions(given, cached, made, total, dollars):
    names = ("input_tokens", "cached_input_tokens", "output_tokens", "tokens")
    counts = zip(names, (given, cached, made, total), strict=True)
    assert cost("gpt-4o", **{name: n and n * MILLION for name, n in counts}) == dollars


def test_the_price_is_that_of_the_events_day():
    may, july = (datetime(2025, month, 1, tzinfo=UTC).timestamp() for month in (5, 7))
    assert [cost("o3", input_tokens=MILLION, ts=ts) for ts in (may, july)] == [10, 2]


def test_only_a_turn_that_lacks_nothing_but_its_cost_is_changed():
    prices, call = Prices(), ToolCall(session_id="s", tool="ls", tokens=5)
    assert prices.priced(call) is call
    assert cost("gpt-4o", prices, tokens=5, cost_usd=0) == 0
    assert (cost("gpt-4o", prices), cost(None, prices, tokens=5)) == (None, None)
    assert prices.unpriced == ()


def test_a_model_with_no_price_is_logged_once_and_memory_is_bounded(caplog):
    prices = Prices()
    assert [cost("homemade", prices, tokens=5) for _ in range(3)] == [None] * 3
    assert (prices.unpriced, len(caplog.records)) == (("homemade",), 1)
    for number in range(1100):
        cost(f"homemade-{number}", prices, tokens=5)
    assert len(prices.unpriced) == len(caplog.records) == 1000


def test_overrides_come_before_the_table_and_names_before_patterns(tmp_path, monkeypatch):
    text = """
        "ours-*" = { input = 1, output = 1 }
        "ours-1.5" = { input = 2, cached_input = 1, output = 4 }
        "ollama/*" = { input = 0, output = 0 }
        "gpt-4o" = { input = 7, output = 7 }
    """
    loaded(tmp_path, text)
    monkeypatch.setenv("LOOPWARDEN_PRICES", str(tmp_path / "prices.toml"))
    prices = Prices.load()
    counts = {"input_tokens": 2 * MILLION, "cached_input_tokens": MILLION, "output_tokens": MILLION}
    assert [cost(m, prices, **counts) for m in ("ours-2", "Ours-1.5", "openai/gpt-4o")] == [
        3,
        7,
        21,
    ]
    assert cost("deepseek-r1:8b", prices, provider="ollama", **counts) == 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ours = { input = 1 }", "'ours'.*missing required field `output`"),
        ("ours = { input = 1, output = 1, cached = 1 }", "unknown field `cached`"),
        ("ours = { input = -1, output = 1 }", r">= 0.*\$.input"),
        ("ours = { input = nan, output = 1 }", r"\$.input"),
        ("ours-1.5 = { input = 1, output = 1 }", "Quote each name"),
        ("ours = ", "not valid TOML"),
    ],
)
def test_a_bad_file_is_refused_with_the_place_and_the_cause(tmp_path, text, cause):
    with pytest.raises(LoopwardenError, match=rf"prices\.toml: .*{cause}"):
        loaded(tmp_path, text)


def test_a_missing_file_names_the_variable(tmp_path, monkeypatch):
    monkeypatch.setenv("LOOPWARDEN_PRICES", str(tmp_path / "absent.toml"))
    with pytest.raises(LoopwardenError, match=r"absent\.toml \(from LOOPWARDEN_PRICES\)"):
        Prices.load()


def test_the_table_is_loaded_only_when_it_is_needed():
    code = (
        "import sys; from loopwarden.client import *; Emitter(), Supervisor(); print(*sys.modules)"
    )
    assert "genai_prices" not in subprocess.check_output([sys.executable, "-c", code], text=True)


def test_the_manuals_examples(tmp_path):
    assert cost("acme-7b", loaded(tmp_path, *code_blocks("docs/cost.md", "toml")), tokens=MILLION)
    (example,) = code_blocks("docs/cost.md", "python")
    assert run_python(example) == "Stopped by Loopwarden. Cost bound reached: $0.5 of $0.5\n"
