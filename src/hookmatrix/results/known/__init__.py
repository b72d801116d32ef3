"""What is known of the built-in frameworks without a run."""
