# fedcc simulate jobs/fedcc_lite
# For sites with no GPU: a small frozen CNN with LoRA, on smaller frames. docs/settings.md describes each setting.
backbone: mobilenetv4_small
neck: pyramid
image_size: 384
head_width: 48
nms_iou: 0.4
box_voting: true
rounds: 30
min_local_steps: 8
learning_rate: 4.0e-3
lora_learning_rate: 3.0e-3
micro_batch: 8

demo:  # applies only when every site is a phantom
  image_size: 224
  rounds: 10
