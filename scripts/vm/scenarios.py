"""What is done to the machine, in order. Each leaves the line sorting for the next."""

import json
import re
from typing import Any

from machine import Machine, until

FILE = "/etc/culler/config.toml"
DROP_INS = "/etc/systemd/system/culler.service.d"
VIVID = (
    "modprobe vivid n_devs=3 node_types=1,1,1 multiplanar=1,2,1 num_inputs=1,1,1 input_types=3,3,0 ccs_cap_mode=4,4,0"
)


def unit(machine: Machine, name: str, of: str = "culler") -> str:
    return machine.run(f"systemctl show --value -p {name} {of}")


def shows(machine: Machine, start: str, of: str = "culler") -> None:
    until(f"systemd shows {start!r}", lambda: unit(machine, "StatusText", of).startswith(start), every_s=1)


def status(machine: Machine) -> Any:
    return json.loads(machine.attempt("culler status --json")[1])


def sorts(machine: Machine, state: str = "sorting") -> None:
    shows(machine, state)
    machine.board.await_pulse()
    machine.board.await_off()


def plug_camera(machine: Machine) -> None:
    machine.run("modprobe v4l2loopback video_nr=20; systemd-run -q python3 /mnt/film.py /mnt/belt.rgb /dev/video20")


def kill_in_mid_pulse(machine: Machine, signal: str) -> None:
    """The valve must go off with no new daemon there to do it."""
    machine.run(f"echo -e '[Service]\\nRestartSec=1h' >{DROP_INS}/hold.conf")
    machine.run("systemctl daemon-reload")
    daemon = unit(machine, "MainPID")
    machine.board.await_pulse()
    assert machine.run(f"kill -{signal} {daemon}") == "" and machine.board.is_on, "the pulse ended too soon"
    machine.board.await_off()
    until("the daemon is gone", lambda: unit(machine, "SubState") == "auto-restart", every_s=1)
    assert not machine.board.is_on
    assert unit(machine, "Result") == ("watchdog" if signal == "STOP" else "signal")
    # systemd now finds the restart overdue.
    machine.run(f"rm {DROP_INS}/hold.conf; systemctl daemon-reload")


def every_vivid_format_captures(machine: Machine) -> None:
    results = machine.run(f"{VIVID}; /mnt/tests vivid:: --ignored --test-threads=1 --color=never")
    assert re.search(r"test result: ok\. [1-9]", results), results


def installing_fires_nothing(machine: Machine) -> None:
    machine.run("dpkg -i /mnt/culler_*-1_amd64.deb")
    assert (unit(machine, "ActiveState"), unit(machine, "UnitFileState")) == ("inactive", "disabled")
    assert machine.board.commands == 0
    assert machine.run(f"stat -c '%U:%G %a' {FILE}") == "root:culler 660"
    print(machine.run("systemd-analyze security --threshold=30 culler | tail -1; exit ${PIPESTATUS[0]}"))
    machine.run("udevadm settle; grep -qx 1 /sys/bus/usb-serial/devices/*/latency_timer")
    machine.run(f"cat /mnt/line.toml >{FILE}")


def a_late_camera_is_waited_for_and_its_tomatoes_get_pulses(machine: Machine) -> None:
    # A busy host can freeze the whole VM for seconds.
    machine.run(f"mkdir -p {DROP_INS}; echo -e '[Service]\\nWatchdogSec=15' >{DROP_INS}/slow.conf")
    machine.run("systemctl daemon-reload; systemctl enable --now culler")
    shows(machine, "fault: camera")
    assert "camera fault" in machine.run("journalctl --sync; journalctl -u culler -p err -o cat")
    plug_camera(machine)
    sorts(machine)
    assert "state: sorting" not in machine.run("journalctl --sync; journalctl -u culler -p warning -o cat")
    assert (unit(machine, "NRestarts"), status(machine)["backend"]) == ("0", "onnxruntime")


def the_console_saves_under_the_hardened_unit(machine: Machine) -> None:
    post = "curl -fsS -H 'Content-Type: application/json' -H 'X-Culler: 1' http://127.0.0.1:8420/api/"
    machine.run(f"{post}threshold -d '{{\"threshold\": 0.25}}'; grep -q 'threshold = 0.25' {FILE}")
    machine.run(f"{post}undo -d {{}}; cmp /mnt/line.toml {FILE}")
    assert machine.run(f"stat -c '%G %a' {FILE} /var/lib/culler/last-good.toml") == "culler 660\nculler 660"
    sorts(machine)


def a_bad_reload_fails_and_changes_nothing(machine: Machine) -> None:
    daemon = unit(machine, "MainPID")
    machine.run(f"sed -i 's/nozzle_mm = 70/nozzle_mm = 70,5/' {FILE}")
    assert machine.attempt("systemctl reload culler")[0] != 0
    assert "decimal comma" in machine.run("journalctl --sync; journalctl -u culler -p err -o cat")
    sorts(machine)
    machine.run(f"cat /mnt/line.toml >{FILE}; systemctl reload culler")
    assert unit(machine, "MainPID") == daemon


def the_camera_is_unplugged_and_returns_under_another_number(machine: Machine) -> None:
    webcam = "s/video20/video2/; s/rgb24/yuyv/; s/width = 128/width = 320/; s/height = 192/height = 180/"
    machine.run(f"{VIVID}; udevadm settle; sed -i '{webcam}' {FILE}; systemctl reload culler")
    until("it is open", lambda: "/dev/video2\n" in open_files(machine), every_s=1)
    shows(machine, "sorting")
    # A device that is still held open keeps its number from the one that comes next.
    machine.run("exec 3</dev/video2; sleep 900 >/dev/null 2>&1 & echo vivid.0 >/sys/bus/platform/drivers/vivid/unbind")
    shows(machine, "fault: camera")
    machine.run("echo vivid.0 >/sys/bus/platform/drivers/vivid/bind; udevadm settle")
    shows(machine, "sorting")
    assert "/dev/video3\n" in open_files(machine) and not machine.board.is_on
    machine.run(f"cat /mnt/line.toml >{FILE}; systemctl reload culler")
    sorts(machine)


def open_files(machine: Machine) -> str:
    return machine.attempt(f"readlink /proc/{unit(machine, 'MainPID')}/fd/*")[1] + "\n"


def the_board_is_unplugged_in_mid_pulse(machine: Machine) -> None:
    machine.board.await_pulse()
    machine.unplug_board()
    shows(machine, "fault: actuator")
    assert machine.board.is_on
    machine.plug_board()
    machine.board.await_off()
    sorts(machine)
    assert unit(machine, "NRestarts") == "0"


def sigstop_in_mid_pulse_trips_the_watchdog(machine: Machine) -> None:
    kill_in_mid_pulse(machine, "STOP")
    sorts(machine)


def sigkill_in_mid_pulse_with_a_broken_file(machine: Machine) -> None:
    machine.run(f"echo '[[broken' >{FILE}")
    kill_in_mid_pulse(machine, "KILL")
    sorts(machine, "degraded: config")
    assert status(machine)["state"] == "degraded"
    machine.run(f"cat /mnt/line.toml >{FILE}; systemctl reload culler")
    sorts(machine)


def a_power_cut_leaves_the_records_whole(machine: Machine) -> None:
    def totals() -> Any:
        return json.loads(machine.run("culler lot list --json"))[0]

    machine.run("culler lot start 'Before the cut'; sync")
    until("fruit is on record", lambda: totals()["fruit"] >= 2, every_s=2)
    before = totals()
    machine.board.await_pulse()
    machine.cut_power()
    machine.power_on()
    machine.board.await_off()
    plug_camera(machine)
    sorts(machine)
    assert machine.run("sqlite3 /var/lib/culler/records.db 'PRAGMA integrity_check'") == "ok"
    after = totals()
    assert (after["name"], after["ended_ms"]) == ("Before the cut", None), after
    assert before["fruit"] <= after["fruit"] == after["passed"] + after["rejected"] + after["missed"], (before, after)


def a_second_line_runs_beside_the_first(machine: Machine) -> None:
    machine.run("sed 's/lcus/none/; s/video20/video21/' /mnt/line.toml >/etc/culler/north.toml")
    machine.run("systemctl start culler@north")
    shows(machine, "fault: camera", of="culler@north")
    assert "video21" in machine.attempt("culler status --config /etc/culler/north.toml")[1]
    machine.run("systemctl stop culler@north; test -s /var/lib/culler-north/records.db; rm /etc/culler/north.toml")
    sorts(machine)


def an_upgrade_keeps_the_file_and_restarts_only_what_ran(machine: Machine) -> None:
    daemon = unit(machine, "MainPID")
    machine.run(f"dpkg -i /mnt/culler_*-2_amd64.deb; cmp /mnt/line.toml {FILE}")
    if daemon == "0":
        assert unit(machine, "ActiveState") == "inactive"
    else:
        until("it restarts", lambda: unit(machine, "MainPID") not in ("0", daemon), every_s=1)
        sorts(machine)
        assert unit(machine, "ActiveState", "culler@north") == "inactive"


def a_purge_leaves_the_valve_off_and_only_the_records(machine: Machine) -> None:
    machine.run(f"rm -rf {DROP_INS}; touch /var/lib/culler/records.db; dpkg --purge culler")
    assert unit(machine, "LoadState") == "not-found" and not machine.board.is_on
    assert machine.run("find /etc /usr/{bin,lib/culler} /var/cache -name '*culler*' 2>/dev/null || true") == ""
    machine.run("test -e /var/lib/culler/records.db; test ! -e /var/lib/culler/last-good.toml")


QUICK = [
    every_vivid_format_captures,
    installing_fires_nothing,
    an_upgrade_keeps_the_file_and_restarts_only_what_ran,
    a_purge_leaves_the_valve_off_and_only_the_records,
]
ALL = [
    *QUICK[:2],
    a_late_camera_is_waited_for_and_its_tomatoes_get_pulses,
    the_console_saves_under_the_hardened_unit,
    a_bad_reload_fails_and_changes_nothing,
    the_camera_is_unplugged_and_returns_under_another_number,
    the_board_is_unplugged_in_mid_pulse,
    sigstop_in_mid_pulse_trips_the_watchdog,
    sigkill_in_mid_pulse_with_a_broken_file,
    a_power_cut_leaves_the_records_whole,
    a_second_line_runs_beside_the_first,
    *QUICK[2:],
]
