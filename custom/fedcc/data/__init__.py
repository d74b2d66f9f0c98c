"""Readers, labels, splits, checks, transforms and the phantom."""
