"""What every layer shares: anatomy, units, errors, devices and the result record."""
