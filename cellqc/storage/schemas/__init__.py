"""The keys and types of every stored document. Released keys never change.

This package imports no domain class, so renaming one cannot change a stored key. Conversions are next to
the code that reads and writes each document, and list every key explicitly.
"""
