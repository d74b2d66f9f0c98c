"""The layouts that annotation tools export, each read into an `Export`."""
