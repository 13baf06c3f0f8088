"""The part of the forecast that prices follow from, and that `verify` runs again.

A stored sale names its version of this arithmetic, and must get the same prices from it for ever. So no formula here
is edited, and neither is `forecast/profile.py`. To improve the forecast, add a version in `versions.py`.

The rest of `forecast` measures, fits, tunes and gives intervals. A sale stores what came of that, so it is free to
change.
"""
