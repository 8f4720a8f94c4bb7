"""What a value of a setting amounts to."""

from ncclcheck.model.settings import CUMEM, MUST_AGREE, as_nccl_reads


def meaning(name: str, value: str | None) -> str | None:
    """Equal for values that NCCL treats alike. It reads a number as strtoll does, so `true` is 0."""
    default = MUST_AGREE[name]
    if default is None or not value:
        return value.upper() if value else default
    parsed = as_nccl_reads(value)
    if parsed < 0:
        return default
    return str(min(parsed, 1)) if name in (CUMEM, "NCCL_CUMEM_HOST_ENABLE") else str(parsed)
