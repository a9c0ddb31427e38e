"""What the dashboard shows, as JSON values. Lists are sorted and cut here, not in the browser."""

from .overview import SPANS, overview
from .pages import PAGE
from .sessions import search, summary
from .totals import minutes

__all__ = ["PAGE", "SPANS", "minutes", "overview", "search", "summary"]
