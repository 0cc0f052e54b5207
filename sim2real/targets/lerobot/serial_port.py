"""A serial port without hardware: a pseudo-terminal behind a link of a fixed name."""

import os
from contextlib import suppress
from pathlib import Path


class SerialPort:
    """The device's end of a port, which a client opens as `link`.

    Attributes:
        incoming: What has been received, for the caller to take from.
    """

    def __init__(self, link: Path) -> None:
        self.link, self.incoming = link, bytearray()
        self._plug()

    def fileno(self) -> int:
        return self._ours

    def receive(self) -> bool:
        """Add what has come to `incoming`, without waiting. Returns whether the port is open."""
        try:
            self.incoming += os.read(self._ours, 4096)
        except BlockingIOError:
            pass
        except OSError:
            return False
        return True

    def send(self, data: bytes) -> None:
        with suppress(OSError):  # like a wire, it loses what nobody reads
            os.write(self._ours, data)

    def replug(self) -> None:
        """Cut any client off, and begin anew. A killed client leaves a terminal locked."""
        old = self._ours
        self._plug()
        self.incoming.clear()
        os.close(old)

    def is_locked(self) -> bool:
        try:
            os.close(os.open(self.link, os.O_RDWR | os.O_NOCTTY))
        except OSError:
            return True
        return False

    def close(self) -> None:
        self.link.unlink(missing_ok=True)
        os.close(self._ours)

    def _plug(self) -> None:
        import tty

        self._ours, theirs = os.openpty()
        tty.setraw(theirs)
        os.set_blocking(self._ours, False)
        self.link.unlink(missing_ok=True)
        self.link.symlink_to(os.ttyname(theirs))
        os.close(theirs)
