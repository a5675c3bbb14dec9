"""The seam between solvers and rows, and its homes: memory, disk and Dask."""
