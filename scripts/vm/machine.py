"""A Debian machine under QEMU's software emulation, with a root shell and an LCUS board on a USB serial port."""

import json
import os
import shlex
import socket
import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path

# Emulation on a busy host is slow. Every wait ends as soon as its condition holds.
PATIENCE_S = 400
END = "command ended with"


def until(what: str, holds: Callable[[], object], every_s: float = 0.02) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not holds():
        if time.monotonic() > deadline:
            raise AssertionError(f"waited in vain until {what}")
        time.sleep(every_s)


class Board:
    """Like the real one, it holds its output whatever happens to the host."""

    def __init__(self) -> None:
        self.is_on = False
        self.pulses = 0
        self.commands = 0

    def listen(self, wire: socket.socket) -> None:
        with wire, wire.makefile("rb") as stream:
            while start := stream.read(1):
                if start == b"\xa0" and (command := stream.read(3)) in (b"\x01\x01\xa2", b"\x01\x00\xa1"):
                    self.pulses += command[1] and not self.is_on
                    self.is_on = bool(command[1])
                    self.commands += 1

    def await_pulse(self) -> None:
        """Returns just as a pulse has begun."""
        before = self.pulses
        until("a pulse comes", lambda: self.pulses > before and self.is_on)

    def await_off(self) -> None:
        until("the valve is off", lambda: not self.is_on)


class Machine:
    def __init__(self, image: Path, folder: Path, payload: Path) -> None:
        """The files in `payload` appear in /mnt."""
        self.image, self.folder, self.board = image, folder, Board()
        subprocess.run(["cp", "--sparse=always", image / "root.img", folder], check=True)
        subprocess.run(["mke2fs", "-q", "-d", payload, folder / "payload.img", "1G"], check=True, capture_output=True)

    def power_on(self) -> None:
        tools = self.image / "tools"
        options = shlex.split("""
            -accel tcg -M q35 -cpu max -smp 1 -m 2048 -nic none -vga none -display none -no-reboot
            -serial file:console.log -drive file=root.img,format=raw,if=virtio
            -drive file=payload.img,format=raw,if=virtio,readonly=on -mon chardev=monitor,mode=control
            -device virtio-serial -device virtserialport,chardev=hands,name=hands
            -device qemu-xhci -device usb-serial,id=board,chardev=board,serial=1
        """)
        options += ["-L", f"{tools}/usr/share/qemu", "-L", f"{tools}/usr/share/seabios"]
        options += ["-kernel", f"{self.image}/vmlinuz", "-initrd", f"{self.image}/initramfs"]
        options += ["-append", "console=ttyS0 quiet panic=-1 mitigations=off"]
        pairs = {name: socket.socketpair() for name in ("hands", "monitor", "board")}
        for name, (_, theirs) in pairs.items():
            options += ["-chardev", f"socket,id={name},fd={theirs.fileno()}"]
        libraries = {
            "LD_LIBRARY_PATH": f"{tools}/usr/lib/x86_64-linux-gnu:{tools}/lib/x86_64-linux-gnu",
            "QEMU_MODULE_DIR": f"{tools}/usr/lib/x86_64-linux-gnu/qemu",
        }
        self.qemu = subprocess.Popen(
            [tools / "usr/bin/qemu-system-x86_64", *options],
            cwd=self.folder,
            env=os.environ | libraries,
            stdin=subprocess.DEVNULL,
            pass_fds=[theirs.fileno() for _, theirs in pairs.values()],
        )
        for _, theirs in pairs.values():
            theirs.close()
        pairs["hands"][0].settimeout(PATIENCE_S)
        self.hands, self.monitor = (pairs[name][0].makefile("rw", errors="replace") for name in ("hands", "monitor"))
        threading.Thread(target=self.board.listen, args=[pairs["board"][0]], daemon=True).start()
        self.ask_qemu("qmp_capabilities")
        self.run("mount -o ro /dev/vdb /mnt")

    def cut_power(self) -> None:
        self.qemu.kill()
        self.qemu.wait()

    def attempt(self, command: str) -> tuple[int, str]:
        print(f"bash -ec {shlex.quote(command)} </dev/null; echo {END} $?", file=self.hands, flush=True)
        output = ""
        while END not in output:
            line = self.hands.readline()
            assert line, "the machine has stopped"
            output += line
        said, status = output.split(END)
        return int(status), said.strip()

    def run(self, command: str) -> str:
        status, said = self.attempt(command)
        assert status == 0, f"{command}\nexited with {status}:\n{said}"
        return said

    def ask_qemu(self, command: str, **arguments: str) -> None:
        print(json.dumps({"execute": command, "arguments": arguments}), file=self.monitor, flush=True)
        while "return" not in (reply := json.loads(self.monitor.readline())):
            assert "error" not in reply, reply

    def unplug_board(self) -> None:
        self.ask_qemu("device_del", id="board")

    def plug_board(self) -> None:
        self.ask_qemu("device_add", driver="usb-serial", id="board", chardev="board", serial="1")
