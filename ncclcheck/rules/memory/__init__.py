"""Why did GPU memory run out, and will it?

`oom/` reads the errors, `growth/` judges memory over time, and `budget/` judges a prediction.
"""
