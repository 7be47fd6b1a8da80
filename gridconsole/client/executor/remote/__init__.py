"""A `GridExecutor`'s worker. It is sent to nodes with cloudpickle, under another name, so it imports nothing of ours.

A call is the length of a pickled function in four bytes, that pickle, and one of `(list of args, kwargs)`. An answer
is a pickled list of results or, after an error, of `(those so far, the pickled exception, its traceback)`.
"""
