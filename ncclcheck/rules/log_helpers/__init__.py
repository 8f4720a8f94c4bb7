"""What the log rules of every family share: who printed a line, where, and the advice that recurs.

No rule is declared here. `hits.py`, `outcome.py` and `timeline.py` say where and when a line was printed and what came
of it, `nccl.py` asks the same of NCCL's lines, and `names.py`, `terms.py` and `advice.py` word the findings.
"""
