"""The compiled module that replays a schedule's launches on NVIDIA's driver, and serves XLA."""
