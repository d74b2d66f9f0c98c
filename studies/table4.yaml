# fedcc study studies/table4.yaml --sites DIR --out runs/paper
# The FedCC paper's Table 4.
# It needs a GPU, fetal weights, and sites that let backbone weights leave. docs/studies.md has the steps.
title: "Adaptation, federated optimisation and initialisation"
job: ../jobs/fedcc_paper
seeds: [0, 1, 2]
grid:
  training: [fedavg, fedprox]
  backbone: [dinov2_small, dinov2_small_fetal]
  adaptation: [lora, frozen, full]
