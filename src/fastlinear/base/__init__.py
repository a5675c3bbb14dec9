"""Errors, threads, progress and the archive format. Nothing here loads numba."""
