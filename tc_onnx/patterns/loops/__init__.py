"""Loops whose iterations are independent or form a reduction, as statements with one more index."""
