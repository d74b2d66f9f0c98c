# fedcc simulate jobs/fedcc_stats
# Describes the sites' data as the FedCC paper's Tables 1 and 2 do. Box figures are of the job's `classes`.
task: statistics
