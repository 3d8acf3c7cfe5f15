"""A module for each experiment that `reproduce` knows, with a `plan(request)` that returns its `Paper`."""
