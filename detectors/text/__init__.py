"""Comparing texts: as bytes, without their noise, and by similarity."""
