"""The low-precision scan: how rows are laid out for it, and the bounds that keep it exact."""
