"""What a running server shows when it is read or joined.

`reaching.py` judges what answers at the URL, and `joining.py` the attempt to join its group.
"""
