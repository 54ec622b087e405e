"""What every tab relies on: routes, worker pools, the model pool and the limits."""
