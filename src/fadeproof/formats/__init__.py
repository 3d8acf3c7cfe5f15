"""Readers and writers. Loading a data or weights file never runs code from it."""
