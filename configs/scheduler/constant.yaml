# The rate stays as it is.
