from ncclcheck.diagnosis.judging.judge import judge
from ncclcheck.logs.inputs import LogInput
from ncclcheck.logs.reader import read_logs
from ncclcheck.model.facts import Facts
from ncclcheck.rules.catalogue import all_signatures


def findings_for(*texts, hung=False, **named):
    """The findings for these logs. A keyword names its log: server="..." is server.log."""
    files = {f"{number}.log": text for number, text in enumerate(texts)}
    files |= {f"{name}.log": text for name, text in named.items()}
    inputs = [LogInput.from_bytes(name, text.encode()) for name, text in files.items()]
    return judge(Facts(logs=read_logs(inputs, all_signatures()), hung=hung))
