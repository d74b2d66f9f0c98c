# fedcc simulate jobs/fedcc_paper
# Section 3.3 of the FedCC paper. It needs a GPU: on two cores it runs for days.
image_size: 544
square: true
rounds: 20
local_epochs: 4
head_rounds: 0
batch_size: 64
micro_batch: 2  # within 4 GB; raise it on a GPU, up to 64 for BatchNorm over the whole batch
learning_rate: 1.0e-4
schedule: constant
weight_decay: 5.0e-4
lora_rank: 8
lora_alpha: 16
lora_targets: all  # the paper's text says Q and V, but its 2.9M trainable parameters fit all linear layers
head_width: 256
middle_features: false
assigner_floors: false
augment: false  # the paper names no augmentation
