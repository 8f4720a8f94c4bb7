"""From facts to a verdict.

`view/` derives one view of the run from the facts, and the rules read it. `judging/` asks the rules, then orders and
folds what they find. `verdict/` makes a Report of that. So `rules/` lies between the first two, in the order of imports
too.
"""
