"""One module a command. Each defines `command` and imports the core only when it runs."""
