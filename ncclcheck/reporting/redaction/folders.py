"""Stand-ins for the folders near the top of shared storage, which are named after people and teams."""

import re
from collections.abc import Callable

from ncclcheck.system import lazy

_STORAGE = (
    r"[\w-]{0,20}(?:data|scratch|home|fs|share|storage|disk|ssd|hdd|nvme|raid|nas|lustre|ceph|space|work)[\w-]{0,20}"
    r"|mnt|media|export|net|projects?|proj|cluster|vol\w*|local|store|group|lab|research|people|u|n|[A-Za-z]"
)
_PATH = lazy.pattern(rf"(?<![\w./~}})-])(/(?:{_STORAGE})/)((?:[\w.@-]{{1,64}}/){{1,5}})")
_BELOW_THE_OWNER = lazy.pattern(
    r"(?i)\..*|.*(?:conda|mamba|forge)\d?|v?envs?|bin|lib(?:64)?|python.*|.*-packages|models?|hub|huggingface|hf_\w+"
    r"|checkpoints?|ckpts?|.*(?:vllm|verl|trl|rlhf|sglang|megatron|torch|deepspeed|swift|slime|areal|[-_]rl|skyrl).*"
    r"|.*(?:qwen|llama|deepseek|mistral|gemma|nccl|cuda|unsloth|triton|transformers|verifiers).*|ray|session_.*"
)
"""From here on, a path says what ran and no longer whose it is."""
_NO_NAME = lazy.pattern(
    r"(?i)(?:\w*fs|(?:data|scratch|disk|ssd|hdd|nvme|raid|vol)[\d_-]*|shared?|storage|lustre|nas|dataset|project"
    r"|code|src|repo|team|public|private|tmp|temp|cache|output|result|exp|experiment|script)s?\d*"
    r"|(?:user|host|folder)-\d+|[\d._-]+"
)


class Folders:
    def __init__(self, is_everyday: Callable[[str], bool]) -> None:
        self.replaced: dict[str, str] = {}
        self._is_everyday = is_everyday

    def replace(self, text: str) -> str:
        return _PATH.sub(self._path, text)

    def _path(self, match: re.Match[str]) -> str:
        names = match[2].split("/")[:-1]
        for index, name in enumerate(names):
            if _BELOW_THE_OWNER.fullmatch(name):
                break
            if not _NO_NAME.fullmatch(name) and not self._is_everyday(name):
                names[index] = self.replaced.setdefault(name, f"folder-{len(self.replaced) + 1}")
        return f"{match[1]}{'/'.join(names)}/"
