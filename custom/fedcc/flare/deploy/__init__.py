"""A provisioned federation: making its kits, guarding its sites, and running jobs on it."""
