"""The networks and the bundle that stores them."""
