"""Robust training and smoothing."""
