"""Reports that were saved, and are judged again.

`trimming.py` keeps the logs in a report small before it is saved. `opening.py` reads one back, `validation.py` refuses
impossible values in it, and `judging.py` judges a bug report's sources apart, as when it was made.
"""
