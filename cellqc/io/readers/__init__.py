"""One module per file format. Each has a context manager `open_stacks(path, reader_version)` that yields
its series.
"""
