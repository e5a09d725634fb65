"""The config of a run, read from files, dicts and the command line."""
