"""Arguments, progress bars, printing and exit codes. Commands import the library only when they run."""

from fadeproof.cli.app import app, main

__all__ = ["app", "main"]
