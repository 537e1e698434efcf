"""Boot partitions laid out as Raspberry Pi OS and Imager leave them."""

import gzip
from pathlib import Path

from soundpost_trainer.broker import mosquitto
from tests.support.commands import soundpost
from tests.support.waiting import free_port

HOST = "workstation.test"
CMDLINE = "console=serial0,115200 console=tty1 root=PARTUUID=0a1b2c3d-02 rootfstype=ext4 fsck.repair=yes rootwait"
RUN_ONCE = "systemd.run=/boot/firstrun.sh systemd.run_success_action=reboot systemd.unit=kernel-command-line.target"
CONFIG = "dtparam=audio=on\narm_64bit=1\n\n[cm5]\ndtoverlay=dwc2,dr_mode=host\n"
USER_DATA = """\
#cloud-config
hostname: pond
manage_etc_hosts: true
packages:
- avahi-daemon
timezone: Europe/Zurich
keyboard:
  model: pc105
  layout: "no"
# The one who may log in.
users:
- name: field
  gecos: Zoë
  shell: /bin/bash
  lock_passwd: false
  passwd: $y$j9T$notARealSalt$notARealHash
  ssh_authorized_keys:
    - ssh-ed25519 AAAAnotARealKey
ssh_pwauth: false
runcmd:
  - [ systemctl, enable, --now, ssh ]
"""
NETWORK_CONFIG = 'network:\n  version: 2\n  wifis:\n    wlan0:\n      access-points:\n        "barn": {password: "x"}\n'
FIRSTRUN = """\
#!/bin/bash

set +e

if [ -f /usr/lib/raspberrypi-sys-mods/imager_custom ]; then
   /usr/lib/raspberrypi-sys-mods/imager_custom enable_ssh
   /usr/lib/raspberrypi-sys-mods/imager_custom set_wlan 'barn' 'notARealKey' 'CH'
fi
rm -f /boot/firstrun.sh
sed -i 's| systemd.run.*||g' /boot/cmdline.txt
exit 0
"""


def kernel(gcc):
    banner = f"Linux version 6.12.47+rpt-rpi-v8 (b@h) (aarch64-linux-gnu-gcc-{gcc} (Debian {gcc}.2.0-1) {gcc}.2.0) #1"
    return gzip.compress(b"\0Linux version %s\0" + banner.encode() + b"\0", mtime=0)


def flash(folder, suite="trixie"):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    files = {"config.txt": CONFIG, "issue.txt": "Raspberry Pi reference 2026-06-18\n"}
    if suite == "trixie":
        files["cmdline.txt"] = f"{CMDLINE} resize ds=nocloud;i=rpi-imager-1\n"
        files |= {"user-data": USER_DATA, "network-config": NETWORK_CONFIG, "meta-data": "instance-id: rpi-imager-1\n"}
    else:
        files["cmdline.txt"] = f"{CMDLINE} quiet init=/usr/lib/raspberrypi-sys-mods/firstboot {RUN_ONCE}"
        files["firstrun.sh"] = FIRSTRUN
    for name, text in files.items():
        (folder / name).write_bytes(text.encode())
    (folder / "kernel8.img").write_bytes(kernel(14 if suite == "trixie" else 12))
    return folder


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def trainer_folder(folder):
    """With a broker that listens on loopback, and that cards know as HOST."""
    mosquitto.set_up(folder, hosts=[HOST], port=free_port(), bind="127.0.0.1")
    return folder


def provision(*words):
    outcome = soundpost("provision", *words)
    assert outcome.status == 0, outcome.err
    return outcome
