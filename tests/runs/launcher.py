"""Forks `opt-prep` commands from one warm process, so that a test can afford hundreds of real ones.

Each line of stdin is a JSON list of commands, which start together. The answer lists their exit codes and
messages. A command has `args`, and may have:

    signal      the number of a signal to send it
    after       ... this many seconds after its start
    at_step     ... or just before its nth change to the file system
    file_limit  the most bytes that it may write to one file
"""

import itertools
import json
import os
import resource
import signal
import sys
import tempfile
import time
import traceback

from opt_prep.commands.main import main


def changes_a_file(event, details):
    return event in ("os.rename", "os.link", "os.remove", "os.mkdir") or (
        event == "open" and details[1] == "x"
    )


def run_child(command, messages):
    os.dup2(messages, 1)
    os.dup2(messages, 2)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if "file_limit" in command:
        resource.setrlimit(resource.RLIMIT_FSIZE, (command["file_limit"],) * 2)
    steps = itertools.count()

    def signal_at_step(event, details):
        if changes_a_file(event, details) and next(steps) == command.get("at_step"):
            os.kill(os.getpid(), command["signal"])

    sys.addaudithook(signal_at_step)
    try:
        main(command["args"])
    except SystemExit as end:
        os._exit(end.code)
    except BaseException:
        traceback.print_exc()
    os._exit(99)


def run_together(commands):
    children = []
    for command in commands:
        reading, writing = os.pipe()
        pid = os.fork()
        if pid == 0:
            run_child(command, writing)
        os.close(writing)
        children.append((pid, reading))
    for command, (pid, _) in zip(commands, children, strict=True):
        if "after" in command:
            time.sleep(command["after"])
            os.kill(pid, command["signal"])
    for pid, reading in children:
        with open(reading) as messages:
            text = messages.read()
        yield os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), text


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        warm_up = ["select", "--dataset", "demo", "--shard-size", "2", "--jobs", "2", "--out", scratch]
        main(warm_up, standalone_mode=False)
    with tempfile.TemporaryDirectory() as scratch:
        essays = os.path.join(os.environ["PYTHONPATH"], "examples", "essays")
        main(["mine", essays, "--out", scratch], standalone_mode=False)
    for line in sys.stdin:
        print(json.dumps(list(run_together(json.loads(line)))), flush=True)
