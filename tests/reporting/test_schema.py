import json
import re
import subprocess
import sys
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def test_the_published_schema_is_the_models():
    done = subprocess.run([sys.executable, DOCS / "generate.py", "--check", DOCS / "json.md"], check=False)
    assert done.returncode == 0, "run python docs/generate.py"
    schema = json.loads(re.search(r"```json\n(.*)```", (DOCS / "json.md").read_text(), re.DOTALL)[1])
    assert {"schema", "status", "findings", "checks", "facts"} <= set(schema["$defs"]["Report"]["properties"])
