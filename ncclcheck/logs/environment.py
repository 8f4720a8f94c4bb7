"""Versions, settings and GPUs, from banners, listings, commands and the prose around a pasted log."""

import re
from dataclasses import dataclass, field

from msgspec import structs

from ncclcheck.logs import limits
from ncclcheck.logs.line import Line
from ncclcheck.model.logs import How, Observed
from ncclcheck.system.secrets import secret_spans

_NUMBER = r"v?(?P<version>\d{1,4}(?:\.\d{1,6}){1,3}(?:\.?(?:post|dev|rc|a|b)\d{1,10}){0,2})"
_PACKAGES = (
    r"(?:py)?torch|vllm|sglang|trl|verl|verifiers|openrlhf|deepspeed|accelerate|transformers|peft|ray|triton|unsloth"
    r"|ms[-_]swift|prime[-_]rl|nemo[-_]rl|skyrl[-_]train|slime|areal|axolotl|flash[-_]attn|megatron[-_]core"
    r"|nvidia[-_]nccl[-_]cu\d\d|nccl|python"
)
_BANNERS: list[tuple[str, How, str]] = [
    ("nccl", "nccl", rf"(?:^|NCCL INFO )NCCL version {_NUMBER}"),
    ("nccl", "banner", rf"(?:, NCCL version |vLLM is using nccl==|sglang is using nccl==){_NUMBER}"),
    ("vllm", "banner", rf"(?:LLM engine \(|vLLM API server version |vLLM server version ){_NUMBER}"),
    ("deepspeed", "banner", rf"DeepSpeed info: version={_NUMBER}"),
    ("driver", "listing", rf"[Dd]river [Vv]ersion *: {_NUMBER}"),
    ("driver", "banner", rf"NVRM(?: version)?: .*Kernel Module(?: for \w+)? +{_NUMBER}"),
    ("cuda-driver", "listing", rf"NVIDIA-SMI .*CUDA Version: {_NUMBER}"),
    ("cuda", "listing", rf"CUDA used to build PyTorch *: {_NUMBER}"),
]
_DRIVER_API = r"cudaDriverVersion (\d{4,5})\b"
_PACKAGE = rf"(?i:(?:^|[^\w./-])(?P<name>{_PACKAGES})[`*]*(?: version)?(?: is)?[ \t:=`*|]+{_NUMBER})"
_LISTED = re.compile(r"(?:[-*+|] *|\[(?:pip3?|conda)\] )?[`*]*$")
_ENDS_ENTRY = re.compile(r"\S*(?:$|  | [(|@])")
ADVICE = re.compile(r"(?i)install(?!ed)|upgrad|downgrad|requir|support|recommend|deprecat|removed|since|fixed in")
VERSION_SIGNS = "|".join([*(pattern for _, _, pattern in _BANNERS), _DRIVER_API, _PACKAGE])

_VARIABLE = (
    r"(?:(?:NCCL|TORCH|PYTORCH|CUDA|VLLM|SGLANG|GLOO|NVIDIA|FI|OFI|UCX|RAY|MASTER)_[A-Za-z0-9_]{1,60}"
    r"|WORLD_SIZE|LD_PRELOAD|LD_LIBRARY_PATH)"
)
SETTING_SIGNS = rf"""\b{_VARIABLE}(?:=|['"]\]? ?[:=] ?['"])"""
ASSIGNED_SETTINGS = (
    rf"""(?:^(?:[$#+] )?(?:declare -x|export|env|ENV) |\b){_VARIABLE}=(?:"[^"]*"|'[^']*'|[^\s`;&'"()]*)"""
    rf"""(?: +(?:python|torchrun|accelerate|deepspeed|vllm|trl|bash|srun|mpirun|swift|nohup|\\$))?"""
    rf"""|['"]{_VARIABLE}['"](?:\] ?=|:) ?['"][^'"]*['"]"""
)
"""Each with its value, and with the words around it that show a command."""
_ASSIGNMENT = re.compile(rf"""(?<![\w$])({_VARIABLE})=("[^"]{{0,300}}"|'[^']{{0,300}}'|[^\s`;&'"()]{{0,300}})""")
_ENTRY = re.compile(rf"""['"]({_VARIABLE})['"](\] ?=|:) ?['"]([^'"]{{0,300}})['"]""")
_DUMPED = re.compile(r"""(?:declare -x )?\w+=(?:"[^"]*"|\S*)$""")
_COMMAND = re.compile(
    r"(?:\S{0,80}[$#+] |`)?(?:export |env |ENV |(?:docker|mpirun|srun) |-[ex] |--env "
    r"""|(?:\w+=(?:"[^"]*"|[^\s"]*) +)+(?:python|torchrun|accelerate|deepspeed|vllm|trl|vf-|uv |bash|sh |ray |srun"""
    r"|mpirun|swift|nohup|\.?/|\\$))"
)
_MENTION = re.compile(r"(?i)\b(?:I|we)(?:'ve|'m| have| had| am| also| already)* (?:set|tried|us|ran|run|add|export)")

_MODEL = (
    r"(?:RTX|GTX) ?(?:PRO )?A?\d{3,4}(?: (?:Ti|SUPER|D|Ada Generation|Blackwell)\b){0,2}|TITAN (?:RTX|V|Xp?)"
    r"|V100S?|P100|A[18]00|H[128]00|H20|GH200|G?B[23]00|L40S?|A10G|A[456]000"
)
GPU_SIGNS = (
    rf"(?:\b|[1-9]x)(?P<gpu>(?:(?:NVIDIA|Tesla|GeForce|Quadro) ){{0,2}}(?:{_MODEL}|(?:NVIDIA|Tesla) [ALT]\d\d?)"
    r"(?:[ -](?:SXM\d?|PCI[Ee]|NVL|\d{2,3}GB|HBM3e?)){0,3})s?\b"
)
_GPU_LISTING = re.compile(r"GPU \d+ ?:|^\||device +\d|CUDA devices|Product Name")


@dataclass
class Sightings:
    """Distinct values, each with the processes that showed it."""

    found: dict[tuple[str, str, How], Observed] = field(default_factory=dict)
    _observers: set[tuple[int, str]] = field(default_factory=set)

    def add(self, name: str, value: str, how: How, line: Line) -> Observed | None:
        seen = self.found.get((name, value, how))
        if seen is None:
            if len(self.found) >= limits.OBSERVATIONS:
                return None
            place = line.place(limits.SHORT_QUOTE_CHARS)
            seen = self.found[name, value, how] = Observed(name=name, value=value, how=how, place=place)
        observer = (id(seen), line.process.key)
        if observer not in self._observers and len(self._observers) < limits.OBSERVERS:
            self._observers.add(observer)
            seen.processes.append(line.process.key)
        return seen


@dataclass
class Observations:
    versions: Sightings = field(default_factory=Sightings)
    settings: Sightings = field(default_factory=Sightings)
    gpus: Sightings = field(default_factory=Sightings)
    networks: Sightings = field(default_factory=Sightings)

    def _read_banners(self, line: Line) -> bool:
        text = line.text[: limits.QUOTE_CHARS]
        found = False
        for name, how, pattern in _BANNERS:
            if match := re.search(pattern, text):
                found = True
                self.versions.add(name, match["version"], how, line)
                if name == "nccl":
                    line.process.nccl_version = match["version"]
        if api := re.search(_DRIVER_API, text):
            major, minor = divmod(int(api[1]), 1000)
            self.versions.add("cuda-driver", f"{major}.{minor // 10}", "nccl", line)
        return found

    def read_versions(self, line: Line) -> None:
        text = line.text[: limits.QUOTE_CHARS]
        if self._read_banners(line) or ADVICE.search(text):
            return
        for match in re.finditer(_PACKAGE, text):
            name = match["name"].lower().replace("_", "-").replace("pytorch", "torch")
            is_listed = _LISTED.match(text[: match.start("name")]) and _ENDS_ENTRY.match(text, match.end())
            how: How = "banner" if line.level else "listing" if is_listed else "prose"
            self.versions.add(name, match["version"], how, line)

    def read_settings(self, line: Line) -> None:
        text = line.text[: limits.MESSAGE_CHARS]
        for name, operator, value in _ENTRY.findall(text):
            self._add_setting(name, value, "listing" if operator == ":" else "command", line)
        # Anything else is left alone: programs name variables in their advice ("run with NCCL_DEBUG=INFO").
        how: How
        if _DUMPED.match(text):
            how = "listing"
        elif _COMMAND.match(text) or (line.level is None and "`export " in text):
            how = "command"
        elif line.level is None and _MENTION.search(text):
            how = "prose"
        else:
            return
        for name, value in _ASSIGNMENT.findall(text):
            self._add_setting(name, value.rstrip(".,") if how == "prose" else value, how, line)

    def _add_setting(self, name: str, value: str, how: How, line: Line) -> None:
        if secret_spans(f"{name}={value}"):
            return
        # Only the assignment is quoted, since the rest of the line may set a token.
        self.settings.add(name, value.strip("'\""), how, structs.replace(line, text=f"{name}={value}"))

    def read_gpus(self, line: Line) -> None:
        text = line.text[: limits.QUOTE_CHARS]
        if line.thread is None:
            for match in re.finditer(GPU_SIGNS, text):
                how: How = "listing" if _GPU_LISTING.search(text) else "banner" if line.level else "prose"
                self.gpus.add("gpu", match["gpu"], how, line)
