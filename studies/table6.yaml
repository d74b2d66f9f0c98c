# fedcc study studies/table6.yaml --sites DIR --out runs/paper
# The FedCC paper's Table 6 (each backbone with the adaptation that it lists) and Figure 5 (the first eight rows).
# It needs a GPU, each backbone's weights, the `yolo` extra, and sites that let backbone weights leave. docs/studies.md has the steps.
title: "Backbones and CNN baselines"
job: ../jobs/fedcc_paper
seeds: [0, 1, 2]
grid:
  - {training: fedavg, backbone: [dinov2_small, dinov2_small_fetal], adaptation: lora}
  - {training: fedavg, backbone: ultrasam, adaptation: full}
  - {training: centralised, backbone: dinov2_small_fetal, adaptation: lora}
  - {training: fedprox, backbone: yolo26m}
  - {training: fedavg, backbone: [dinov3_small, sam_base, ultrafedfm], adaptation: lora}
  - {training: fedprox, backbone: [dinov2_small, dinov2_small_fetal, sam_base], adaptation: lora}
  - {training: fedprox, backbone: dinov3_small, adaptation: frozen}
  - {training: fedprox, backbone: [ultrasam, ultrafedfm], adaptation: full}
  - {training: centralised, backbone: dinov2_small, adaptation: lora}
  - {training: centralised, backbone: dinov3_small, adaptation: full}
  - {training: [fedavg, fedprox, centralised], backbone: [yolo26n, yolo26s, yolo26m]}
