# fedcc simulate jobs/fedcc_fedavg
# The recipe for a consortium: all 12 blocks, 544 px, LoRA on Q and V. docs/settings.md describes each setting.
lora_blocks: 4
heads: 4
head_width: 32
fine_grid: true
nms_iou: 0.3
head_rounds: 8
learning_rate: 2.0e-3

demo:  # applies only when every site is a phantom, so that a first run takes minutes on two cores
  blocks: 5
  middle_features: false
  image_size: 224
  rounds: 5
