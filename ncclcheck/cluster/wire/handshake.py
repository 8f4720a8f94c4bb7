"""How two nodes show each other that they are of one run. Neither tells the run's id, and no flag's value is sent."""

import hmac
import secrets
from collections.abc import Mapping
from dataclasses import dataclass

from ncclcheck.cluster.wire.messages import Hello
from ncclcheck.model.words import listing

MOST_NAMED = 5


@dataclass(frozen=True)
class Identity:
    run_id: str
    rank: int
    count: int
    command: str
    version: str
    host: str
    flags: Mapping[str, str]
    """Those that must be the same on every node."""
    caveat: str | None = None

    def proof(self, challenge: str, *claim: object) -> str:
        key = self.run_id.encode(errors="backslashreplace")
        return hmac.new(key, ascii((challenge, *claim)).encode(), "sha256").hexdigest()

    def accepts(self, proof: str, challenge: str, *claim: object) -> bool:
        return hmac.compare_digest(proof.encode(), self.proof(challenge, *claim).encode())

    def hello(self, challenge: str) -> Hello:
        """Each flag has a proof of its own, so that the one that differs can be named."""
        flags = {name: self.proof(challenge, "flag", name, value) for name, value in self.flags.items()}
        place = self.rank, self.count, self.command, self.version
        proof = self.proof(challenge, "hello", *place)
        return Hello(*place, self.host, flags, proof, new_challenge(), self.caveat)

    def is_of_this_run(self, hello: Hello, challenge: str) -> bool:
        return self.accepts(hello.proof, challenge, "hello", hello.rank, hello.count, hello.command, hello.version)

    def objection(self, hello: Hello, challenge: str) -> str | None:
        """It is sent to that node too, so it does not say what would have been right."""
        if hello.version != self.version:
            return f"it runs ncclcheck {hello.version}, and the first node another version"
        if hello.command != self.command:
            return f"it runs {hello.command}, and the first node another command"
        if hello.count != self.count or not 0 <= hello.rank < self.count:
            return f"it is node {hello.rank} of {hello.count}, and the first node counts otherwise"
        differing = [
            name
            for name, value in self.flags.items()
            if not self.accepts(hello.flags.get(name, ""), challenge, "flag", name, value)
        ]
        return f"it differs from the first node in {listing(differing, MOST_NAMED)}" if differing else None


def new_challenge() -> str:
    return secrets.token_hex(16)
