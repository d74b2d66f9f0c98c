# fedcc simulate jobs/fedcc_fedprox
# The recipe of fedcc_fedavg, with FedProx. docs/settings.md describes each setting.
proximal_mu: 0.01  # the paper does not give its own
lora_targets: all
neck: pyramid
head_width: 64
nms_iou: 0.4
box_voting: true
min_local_steps: 8
crop_share: 0.7
learning_rate: 4.0e-3
lora_learning_rate: 1.0e-3
micro_batch: 8

demo:  # applies only when every site is a phantom, so that a first run takes minutes on two cores
  blocks: 3
  image_size: 224
  rounds: 4
  min_local_steps: 16
