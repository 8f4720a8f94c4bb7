import sys

import pytest

from ncclcheck import repro
from ncclcheck.probing import patience
from tests.running import problems, report
from tests.stress.traces import script


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("exit 0", "did not answer as a Python would"),
        ("exec yes", "endless output"),
        ("""echo '{"python_version": "3.8.18"}'""", "the probes need 3.9"),
    ],
)
def test_a_python_that_is_none(text, said, tmp_path):
    result = report("repro", "--python", script(tmp_path / "python", text), "--backend", "gloo", status="error")
    assert problems(result) == ["python-unusable"]
    assert said in result["findings"][0]["evidence"][0]["text"]


@pytest.mark.parametrize("flags", [["--quick"], []])
def test_doctor_does_not_pass_a_python_that_cannot_start(flags, tmp_path):
    path = script(tmp_path / "python", "")
    path.write_text("not a program")
    result = report("doctor", *flags, "--trainer-python", path, node="one-gpu", status="error")
    assert problems(result) == ["python-unusable"]
    assert result["findings"][0]["fixes"][0]["where"] == "trainer"
    assert not result["facts"].get("fix_searches")


def test_a_torch_that_hangs_on_import(tmp_path, monkeypatch):
    (tmp_path / "torch.py").write_text("import time; time.sleep(600)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(patience, "import_allowance", lambda _: 2.0)
    result = repro(backend="gloo", python=sys.executable, timeout=1)
    errors = [finding for finding in result.findings if finding.severity == "error"]
    assert [finding.id for finding in errors] == ["import-hangs"]
    assert "torch.py:1" in errors[0].evidence[0].text
