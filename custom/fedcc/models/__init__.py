"""Backbones, LoRA, heads and the model file."""
