"""The `maskgan` program: a module for each command."""
