"""An unlabelled corpus for pretraining, out of public downloads or any folders."""
