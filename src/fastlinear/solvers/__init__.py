"""SDCA, Newton, the choice between them, and paths. They see rows only through the seam."""
