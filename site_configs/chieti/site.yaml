# Chieti. Paths are relative to this file. docs/data.md and docs/settings.md describe each key.
format: 1

# Synthetic frames, until this site has its own. Then delete this line and fill in the three below.
phantom: {scanner: voluson_e10, seed: 1}
# data: /srv/fetal/export/data.yaml
# patient_id: '^Patient\d+'
# overlay: [[0, 0, 1, 0.08]]  # x0, y0, x1, y1 of burned-in text, as fractions of the frame

# backbone_weights: dinov2_small.safetensors  # for a machine that cannot reach the model hub

share:  # what may leave this site, whatever a job asks
  tensors: [lora, head]
  max_reply_mb: 16
  min_patients: 5
