"""The built-in plugins. They reach the core through the same hooks as anyone else."""
