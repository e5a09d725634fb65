"""Configs: declared with attrs, read from files, dicts and the command line."""
