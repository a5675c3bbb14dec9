"""The kernel decorator, and everything that knows dense rows from sparse ones."""
