"""Run one configuration on a device: make its inputs, verify its output and time it."""
