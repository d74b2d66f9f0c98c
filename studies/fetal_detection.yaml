# fedcc study studies/fetal_detection.yaml --sites DIR --out runs/fetal
# Did pretraining help the detector? Each site.yaml names the folder of `fedcc pretrain` as its `backbone_weights`.
title: Detection, before and after pretraining
job: ../jobs/fedcc_lite
seeds: [0, 1, 2]
set: {blocks: 6, middle_features: false, rounds: 10, lora_learning_rate: 1.0e-3}
grid:
  backbone: [dinov2_small, dinov2_small_fetal]
