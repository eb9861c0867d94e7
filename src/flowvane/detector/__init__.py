"""Training recipes, thresholds, fused scoring and the model file."""
