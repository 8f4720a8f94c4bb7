"""Reads records, whole or while they are written."""

from collections.abc import Sequence
from pathlib import Path

from ncclcheck.job.record.family import name_trainers
from ncclcheck.job.record.looks import read_looks
from ncclcheck.job.record.processes import read_processes
from ncclcheck.job.record.runs import all_run_folders, folders_of, read_run, refuse_newer
from ncclcheck.model.record import Record
from ncclcheck.model.record.endings import UncaughtException


def read_record(paths: Sequence[Path]) -> Record:
    record = Record()
    folders = folders_of(paths)
    for folder in folders:
        if run := read_run(folder, record.unread):
            refuse_newer(folder, run.format)
            record.runs.append(run)
        processes = read_processes(folder, record.unread)
        for error in (each for process in processes for each in process.all(UncaughtException)):
            error.after_stop = run is not None and run.was_stopping(error.time)
        record.processes += processes
    record.looks = read_looks(folders, record.unread)
    record.earlier_runs = [
        each.name for path in paths for each in all_run_folders(path) if each.resolve() not in folders
    ]
    record.processes.sort(key=lambda process: process.started)
    name_trainers(record.processes)
    return record
