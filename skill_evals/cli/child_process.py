"""`skill-lift`, interrupted when its stdin closes: so it ends with the server, however the server ends."""

import os
import signal
import sys
import threading
import time

from skill_evals.cli import main
from skill_evals.errors import Exit

GRACE_SECONDS = 60


def _interrupt_on_close() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(GRACE_SECONDS)
    os._exit(Exit.INTERRUPTED)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell has background jobs ignore it.
    try:
        threading.Thread(target=_interrupt_on_close, daemon=True).start()
        main()
    except KeyboardInterrupt:  # It came before the command had begun.
        sys.exit(Exit.INTERRUPTED)
