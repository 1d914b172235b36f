"""Child processes with deadlines, so that no kernel or driver can crash or hang the tuner."""
