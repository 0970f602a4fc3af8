"""Array expressions over named axes: built, differentiated and evaluated without compiling.

Axes are matched by name, never by position. An expression that lacks an axis is constant along
it, so putting an array with one more axis in place of a symbol vectorises all that uses it.
"""
