"""How to get stacks from a job that nothing may attach to."""

from ncclcheck.model.report import Fix

FAULTHANDLER_LINE = (
    "import faulthandler, os, signal; faulthandler.register(signal.SIGURG, "
    """open(f"stacks-rank{os.getenv('RANK', '')}-pid{os.getpid()}.log", "a"))"""
)
ADD_FAULTHANDLER = Fix(
    "Put this line at the top of the script for the next launch. When it hangs, `pkill -URG python` writes each rank's "
    "stack and ends nothing. Then run `ncclcheck explain --hung stacks-*.log`.",
    "both",
    command=FAULTHANDLER_LINE,
)
