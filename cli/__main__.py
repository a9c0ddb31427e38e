"""`python -m loopwarden.cli`, for commands that start other commands."""

from .main import main

main(prog_name="loopwarden")
