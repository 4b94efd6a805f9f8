"""The command line: a module for each command. They import what is slow only when run."""
