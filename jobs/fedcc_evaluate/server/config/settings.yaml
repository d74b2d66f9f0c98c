# fedcc simulate jobs/fedcc_evaluate --model RUN/model.safetensors
# Scores a trained model on each site's test split. Only score histograms and the bounds of intervals leave a site.
task: evaluation
