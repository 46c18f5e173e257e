"""Recipes that need PyTorch and the rest of the `bench` extra. `models.exported` runs them."""
