"""What the RL frameworks refuse: layouts, settings, data and versions.

Each module holds one kind of refusal, for all the frameworks.
"""
