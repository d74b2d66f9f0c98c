"""Seeded synthetic fetal head frames, so that everything runs without patient data."""
