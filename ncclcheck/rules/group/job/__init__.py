"""What only a look at a running job shows.

`endings.py` says which processes ended, `holders.py` who holds a GPU, and `sight.py` what could not be seen. Who waits
for whom is judged in `rules/group/sync/`.
"""
