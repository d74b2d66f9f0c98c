"""Self-supervised training of a backbone on unlabelled frames, after DINOv3 (Siméoni et al. 2025)."""
