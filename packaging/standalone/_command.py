"""The `coppice` command of a wheel that holds its libraries. The program must stay beside them."""

import os
import signal
import subprocess
import sys
from pathlib import Path


def main() -> None:
    program = str(Path(__file__).with_name("coppice"))
    if sys.platform == "win32":
        signal.signal(signal.SIGINT, lambda *_: None)  # The program gets Ctrl-C too, and decides.
        sys.exit(subprocess.call([f"{program}.exe", *sys.argv[1:]]))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, which the program would inherit.
    os.execv(program, [program, *sys.argv[1:]])
