"""What a site may reply, aggregation, model selection and the run folder."""
