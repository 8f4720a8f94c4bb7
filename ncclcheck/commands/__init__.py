"""One module per verb: gather facts, judge them, return a Report.

A command only puts the steps in order. The gathering, and the wording of its verdict, are in the folder of the feature.
"""
