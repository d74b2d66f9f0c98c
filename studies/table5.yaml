# fedcc study studies/table5.yaml --sites DIR --out runs/paper
# The FedCC paper's Table 5.
# It needs a GPU. docs/studies.md has the steps.
title: "The head's scales"
job: ../jobs/fedcc_paper
seeds: [0, 1, 2]
grid:
  scales: [1, 2, 3]
