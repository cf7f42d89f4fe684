"""Pure functions from one partition of input to arrays and Arrow tables."""
