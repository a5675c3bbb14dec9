"""Losses, the penalty and the arithmetic of the certificate."""
