"""The one training loop, with the detector's loss, decoding and metrics."""
