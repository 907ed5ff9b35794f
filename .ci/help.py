"""The installed command shows each help, and names a missing option. Old typers did neither."""

import subprocess
import sys
from pathlib import Path

from typer.main import get_command

from pykir.cli import app


def expect(status, text, *arguments):
    command = [Path(sys.executable).with_name("pykir"), *arguments]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode != status or text not in done.stdout:
        sys.exit(f"pykir {' '.join(arguments)} ended with {done.returncode}:\n{done.stdout}")


expect(0, "Usage", "--help")
for name in get_command(app).commands:
    expect(0, "Usage", name, "--help")
expect(2, "Missing option", "simulate")
