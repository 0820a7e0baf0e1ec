"""What runs inside a user's own process during a call, to enforce and to observe.

That process may be of another environment, so this package uses only the standard library of
Python 3.8, and imports its own modules by relative names.
"""
