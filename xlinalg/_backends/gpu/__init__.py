"""Devices, the kernel compiler, launch schedules and the vendors' libraries."""
