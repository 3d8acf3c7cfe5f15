"""Modulators, and the generator of labelled frames."""
