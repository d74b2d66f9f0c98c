"""Frames labelled with their plane: FETAL_PLANES_DB as published, or one folder for each class."""
