"""Reads event files and the transcripts of agents, one module for each format."""

from .reading import Reading
from .report import Report

__all__ = ["Reading", "Report"]
