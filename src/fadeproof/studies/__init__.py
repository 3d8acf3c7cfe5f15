"""Grids of cached, resumable runs, on one machine or many; and the experiments of published papers."""
