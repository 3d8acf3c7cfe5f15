"""Arguments, progress bars, printing and exit codes."""
