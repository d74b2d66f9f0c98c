# fedcc study studies/fetal_planes.yaml --sites DIR --out runs/fetal [--set protocol=probe]
# Did pretraining help with brain planes? DIR/planes/site.yaml names FETAL_PLANES_DB as its `data`, with `overlay: []`,
# and the folder of `fedcc pretrain` as its `backbone_weights`.
title: Brain planes, before and after pretraining
job: ../jobs/fedcc_planes
seeds: [0, 1, 2]
set: {training: centralised}
grid:
  backbone: [dinov2_small, dinov2_small_fetal]
