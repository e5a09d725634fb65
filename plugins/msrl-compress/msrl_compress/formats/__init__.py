"""The file formats. Each module has `write`, which gives a file's bytes, and `runner`, which runs them."""
