"""Typed job and site settings, checked once at the edge."""
