# fedcc simulate jobs/fedcc_yolo26
# The CNN baseline. It needs the `yolo` extra, and sites that let backbone weights leave: see docs/backbones.md.
backbone: yolo26n
local_epochs: 4
micro_batch: 8
learning_rate: 2.0e-3

demo:  # applies only when every site is a phantom
  image_size: 224
  rounds: 5
