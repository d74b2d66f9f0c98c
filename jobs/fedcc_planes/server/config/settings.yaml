# fedcc simulate jobs/fedcc_planes --sites DIR
# The plane classifier of `fedcc planes`, federated. docs/planes.md has the recipe, which `task` brings with it.
task: planes

demo:  # applies only when every site is a phantom
  classes: [Mid-sagittal, Other]
  blocks: 4
  image_size: 168
  heads: 2
  rounds: 4
