"""The code that runs inside the sandbox. `request_handler` is its entry point."""
