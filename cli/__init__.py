"""The `loopwarden` command: one thin file per subcommand."""
