"""The classes: signatures, docstrings, labels and pickles around the core's families."""
