"""Publishers' checkpoints to backbone files. Only `fedcc convert` uses this; a site loads safetensors alone."""
