# fedcc study studies/planes_tables_2_and_3.yaml --sites DIR --out runs/planes
# The fetal DINOv3 paper's Tables 2 (probes) and 3 (fine-tuning). DIR/planes/site.yaml names FETAL_PLANES_DB as its
# `data`, with `overlay: []`. It needs a GPU, and fetal weights from `fedcc pretrain` for each size.
title: Brain planes by size, weights and protocol
job: ../jobs/fedcc_planes
seeds: [0]
set: {training: centralised}
grid:
  - protocol: probe
    backbone: [dinov3_small, dinov3_base, dinov3_large, dinov3_small_fetal, dinov3_base_fetal, dinov3_large_fetal]
  # The paper's best of its search. To search again, make axes of these three settings.
  - protocol: finetune
    backbone: dinov3_base
    set: {probe_blocks: 2, probe_rates: 6.3e-4, losses: focal_2}
  - protocol: finetune
    backbone: dinov3_base_fetal
    set: {probe_blocks: 4, probe_rates: 6.25e-3, losses: focal_1}
