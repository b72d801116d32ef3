"""Results as people and CI services read them."""
