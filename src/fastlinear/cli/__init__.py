"""The fastlinear command."""
