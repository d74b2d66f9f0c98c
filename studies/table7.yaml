# fedcc study studies/table7.yaml --sites DIR --out runs/paper
# The FedCC paper's Table 7 and Figure 6.
# It needs a GPU, each backbone's weights, the `yolo` extra, and sites that let backbone weights leave. docs/studies.md has the steps.
title: "The expanded comparison"
job: ../jobs/fedcc_paper
seeds: [0, 1, 2]
grid:
  - training: [fedavg, fedprox, centralised]
    backbone: [dinov2_small, dinov2_small_fetal, dinov3_small]
    adaptation: [lora, frozen, full]
  - training: [fedavg, fedprox]
    backbone: [ultrasam, ultrafedfm]
    adaptation: [lora, frozen, full]
  - training: [fedavg, fedprox]
    backbone: sam_base
    adaptation: lora
  - training: [fedavg, fedprox, centralised]
    backbone: [yolo26n, yolo26s, yolo26m]
