"""The inference engine itself, vLLM or SGLang, as its logs show it.

The modules follow an engine from `starting.py` and its `settings.py`, through its `kernels.py`, to `prompts.py` and
`generating.py`.
"""
