# fedcc study studies/smoke.yaml --out runs/smoke
# Four small cells on the phantom. They show that a study works, and nothing about patients.
title: Smoke test on the phantom
job: ../jobs/fedcc_lite
seeds: [0]
set: {image_size: 192, rounds: 4, local_epochs: 2}
grid:
  training: [fedavg, centralised]
  adaptation: [lora, frozen]
