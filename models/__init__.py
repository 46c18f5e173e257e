"""Scripts that fetch or build models. No weights are kept in the repository."""
