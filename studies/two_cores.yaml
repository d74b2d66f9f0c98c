# fedcc study studies/two_cores.yaml --sites DIR --out runs/two_cores --set 'classes=[CSP]'
# The heart of the FedCC paper's comparison, at a size that two CPU cores can run.
# Full fine-tuning and YOLO need `share: {tensors: [lora, head, backbone], max_reply_mb: 50}` in each site.yaml.
title: Adaptation, training and a CNN baseline on two cores
job: ../jobs/fedcc_lite
seeds: [0]
set: {rounds: 10}
grid:
  - training: fedavg
    adaptation: [lora, frozen, full]
  - training: [fedprox, centralised, alone]
  - backbone: yolo26n
    set: {pretrained: false, local_epochs: 2, learning_rate: 2.0e-3}
