"""The columns of a dataset: how they are declared, how they grow, and which values fit them."""
