"""The loop of one run, and the driver that deals runs to workers."""
