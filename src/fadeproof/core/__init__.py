"""Frames, power, seeds, intervals, errors, plug-ins and the training loop."""
