"""The command line: `cli` reads the arguments, and each command has a module with a `run`."""
