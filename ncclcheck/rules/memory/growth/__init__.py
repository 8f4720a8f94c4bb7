"""GPU memory over time.

`trend.py` tells the shape of a series. `watched.py` judges those of `inspect --watch`, and `allocator.py` those in a
log.
"""
