"""The real scripts, in a scratch root. tests/acceptance/first_boot.py adds real systemd, apt and downloads."""

import io
import shutil
import sys
import sysconfig
import zipfile
from importlib.metadata import version
from pathlib import Path

import pytest

import soundpost
from soundpost.native.library import load_all
from soundpost.sensor.updates.handover import PLATFORM
from soundpost_trainer.broker import mosquitto
from soundpost_trainer.release import own
from tests.support import cards, own_broker, sensors
from tests.support.mosquitto import Listener
from tests.support.scratch_root import ScratchRoot
from tests.support.sites import write_wav

VERSION = version("soundpost")
SETTINGS = f"export PYTHON={sys.executable} PROBATION_S=0 PIP_NO_INDEX=1 PIP_CONFIG_FILE=/dev/null PIP_COMPILE=0\n"
# It lets a release's `soundpost` decide whether the service starts, and can cut the power as it does.
SYSTEMCTL = """#!/bin/bash
case " $* " in
*" enable "* | *" disable "*) exec /usr/bin/systemctl --root / "$@" ;;
*" ActiveState "*) echo active ;;
*" StatusText "*) cat /run/verdict ;;
*" restart "*) [[ ! -e /run/cut ]] || { rm /run/cut && kill -9 $PPID; }; exec /opt/soundpost/current/bin/soundpost ;;
esac
"""
ANY_CONFIG = """
class load_config:
    __init__ = resolve = lambda *_: None
    broker = property(lambda self: self)
    state_dir = "/srv/other disk"
"""
TAKES_ANY_OFFER = """
if __name__ == "__main__" and open("/opt/soundpost/upgrade/progress").read().split()[2] in ("building", "trial"):
    print(open("/run/offered").read(), 0)
"""
# What a new version does to the state as it starts.
MIGRATE = """cd /var/lib/soundpost
echo migrated | tee outbox outbox-wal /srv/other*/db ../soundpost-trainer/registry.db
rm -r models; touch clips/new.wav ../soundpost-trainer/broker/new"""


def pack(files, lock=""):
    """With this machine's lock replaced, so that nothing is downloaded."""
    for path in (own.DEPLOY / "install.sh", *own.DEPLOY.glob("systemd/*")):
        files[f"soundpost_trainer/deploy/{path.relative_to(own.DEPLOY)}"] = path.read_bytes()
    files |= {f"soundpost_trainer/deploy/locks/{role}-{PLATFORM}.txt": lock for role in ("sensor", "camera", "hub")}
    packed, info = io.BytesIO(), f"soundpost-{VERSION}.dist-info"
    files[f"{info}/METADATA"] = f"Metadata-Version: 2.1\nName: soundpost\nVersion: {VERSION}\nProvides-Extra: tagger\n"
    files.setdefault(f"{info}/entry_points.txt", "[console_scripts]\nsoundpost = soundpost.cli:main\n")
    files[f"{info}/RECORD"] = ""
    with zipfile.ZipFile(packed, "w") as wheel:
        for name, data in (files | {f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n"}).items():
            wheel.writestr(zipfile.ZipInfo(name), data)
    return f"soundpost-{VERSION}-py3-none-any.whl", packed.getvalue()


def real_wheel():
    """The card's own, but with this environment's libraries in place of downloaded ones."""
    with zipfile.ZipFile(io.BytesIO(own.wheel()[1])) as wheel:
        files = {name: wheel.read(name) for name in wheel.namelist()}
    return pack(files | {"borrowed.pth": sysconfig.get_path("purelib")})


def small_wheel(main="pass", kernel="pass", lock=""):
    """Just what the installer calls."""
    return pack(
        {
            "soundpost/cli.py": f"def main(): {main}",
            "soundpost/native/library.py": f"def load_all(): {kernel}",
            "soundpost/sensor/updates/root.py": TAKES_ANY_OFFER,
            "soundpost/errors.py": "SoundpostError = ValueError",
            "soundpost/config.py": ANY_CONFIG,
        },
        lock,
    )


class Pi:
    def __init__(self, root, folder, monkeypatch):
        self.root, self.folder, self._monkeypatch = root, folder, monkeypatch
        self.data_dir = cards.trainer_folder(folder / "data")

    def run(self, script, status=0):
        return self.root.run(SETTINGS + script, status)

    def insert_card(self, wheel, *options):
        self._monkeypatch.setattr(own, "wheel", lambda: wheel)
        shutil.rmtree(self.folder / "card", ignore_errors=True)
        options = ("--name", "pond", "--data-dir", self.data_dir, "--keep-password", *options)
        cards.provision(cards.flash(self.folder / "card"), *options)
        self.run(f"rm -rf /boot/firmware && cp -r {self.folder}/card /boot/firmware")
        self.run("bash /boot/firmware/soundpost/first-boot.sh arm")

    def boot(self, status=0):
        self.run("bash /opt/soundpost/first-boot.sh run", status)
        return self.run("cat /boot/firmware/soundpost.log")

    def pretend_systemd_runs(self):
        (self.folder / "systemctl").write_text(SYSTEMCTL)
        self.run(f"mkdir -p /run/systemd/system && install -D {self.folder}/systemctl /run/bin/systemctl")

    def fetched(self, wheel):
        """As if the sensor had fetched it, and it had passed root's check."""
        (self.folder / wheel[0]).write_bytes(wheel[1])
        self.run(
            f"printf %s {self.folder / wheel[0]} >/run/offered; mkdir -p /opt/soundpost/upgrade;"
            "echo 1 abc building >/opt/soundpost/upgrade/progress"
        )

    def upgrade(self, status=0, settings=""):
        self.run(f"GRACE_S=2 {settings} bash /opt/soundpost/current/install.sh upgrade", status)
        return self.run("cat /opt/soundpost/upgrade/progress").removeprefix("1 abc ").strip()

    def installed(self):
        return self.run(
            "readlink /opt/soundpost/current; cd /var/lib/soundpost; find ! -name '*.wav' -printf '%p %u %m\\n' | sort;"
            "cat /etc/soundpost/sensor.yaml '/srv/other disk/db' ../soundpost-trainer/registry.db outbox"
        )


@pytest.fixture
def pi(tmp_path, monkeypatch):
    with ScratchRoot(tmp_path) as root:
        # `sync` would flush this whole machine, and nothing here is on a disk.
        root.run("mkdir /run/bin && for name in sync journalctl cloud-init; do ln -s /bin/true /run/bin/$name; done")
        # Debian's pip runs from a zip, and so takes seconds to compile at each start.
        wheel = "/usr/share/python-wheels/pip-99.whl"
        root.run(f"mkdir -p {wheel} && ln -s {sysconfig.get_path('purelib')}/pip {wheel}")
        yield Pi(root, tmp_path, monkeypatch)


def test_an_installed_sensor_delivers_an_alert_over_tls(pi, tmp_path):
    load_all()
    kernels = [*Path(soundpost.__file__).parent.glob("native/__pycache__/*[!c]")]
    pi.run(f"mkdir -p /root/.cache/soundpost && cp {' '.join(map(str, kernels))} /root/.cache/soundpost || true")
    pi.insert_card(real_wheel())
    assert pi.boot().endswith("DONE: Soundpost is installed.\n")

    password = mosquitto.access(pi.data_dir, "pond").broker.password
    assert pi.run(f"grep -rlF -e {password} /boot /opt/soundpost /etc/soundpost") == "/etc/soundpost/broker.password\n"
    assert pi.run("stat -c '%a %U:%G' /etc/soundpost/broker.password") == "640 root:soundpost\n"
    assert pi.run("systemctl --root / is-enabled soundpost soundpost-recover") == "enabled\n" * 2
    consumer = mosquitto.access(pi.data_dir, "consumer").broker
    account = {"username": consumer.username, "password": consumer.password, "ca_file": consumer.ca_file}
    clip = write_wav(tmp_path / "clip.wav", sensors.eventful(1))
    with own_broker.running(pi.data_dir) as url, Listener(url, **account) as listener:
        pi.run(f"echo 127.0.0.1 {cards.HOST} >>/etc/hosts")
        pi.run(f"$(sed -n 's/^ExecStart=//p' /etc/systemd/system/soundpost.service) --input {clip} --speed max")
        assert listener.wait("pond/event", phase="start")["sensor"] == "pond"

    # The installed wheel holds all that `provision` needs, and packs the same software again.
    pi.run("soundpost provision /run/again --bundle")
    pi.run("cmp /run/again/soundpost/install.sh /opt/soundpost/current/install.sh")
    pi.run("cmp /run/again/soundpost/wheels/soundpost_weights* /opt/soundpost/wheels/*/soundpost_weights*")


def test_upgrades_keep_the_state_and_a_failed_one_leaves_the_old_version(pi):
    pi.pretend_systemd_runs()
    pi.insert_card(small_wheel())
    pi.boot()
    pi.run("mkdir -p /var/lib/soundpost/{clips,models} '/srv/other disk' && cd /var/lib/soundpost && touch models/1")
    pi.run("cd /var/lib/soundpost && echo alerts | tee outbox '/srv/other disk/db' && chown -R soundpost .")
    pi.run("cd /var/lib && mkdir -p soundpost-trainer/broker && echo history >soundpost-trainer/registry.db")
    first = pi.installed()
    pi.insert_card(small_wheel())
    assert "installed already" in pi.boot()
    pi.run("systemctl enable soundpost-trainer@field")

    for wheel, reason in (
        (small_wheel(kernel="1/0"), "does not work on this machine"),
        (small_wheel(main=f"import os; os.system({MIGRATE!r}); return 1"), "does not keep running"),
    ):
        pi.insert_card(wheel, "--preset", "equipment")
        assert reason in pi.boot(status=1)
        assert pi.installed() == first
        pi.run("test ! -e /opt/soundpost/incoming")
    pi.run("test -e /var/lib/soundpost/clips/new.wav -a -e /var/lib/soundpost-trainer/broker/new")
    assert pi.run("tar -xOPf /opt/soundpost/failed-upgrade.tar /var/lib/soundpost/outbox") == "migrated\n"

    pi.insert_card(small_wheel(main="return 0"), "--preset", "equipment")
    pi.run("touch /run/cut")
    pi.boot(status=137)
    pi.run("echo migrated >/var/lib/soundpost/outbox")
    assert pi.installed() != first
    pi.run("$(sed -n 's/^ExecStart=//p' /etc/systemd/system/soundpost-recover.service)")
    assert pi.installed() == first
    assert "DONE" in pi.boot()  # The card's files are still at hand, so the upgrade is tried again.
    assert "review: manual" in pi.installed()
    assert pi.installed().endswith("alerts\n")
    assert len(pi.run("ls /opt/soundpost/releases").split()) == 1

    assert pi.run("bash /opt/soundpost/current/install.sh unistall", status=2).startswith("usage:")
    pi.run("cp /opt/soundpost/current/install.sh /run && bash /opt/soundpost/current/install.sh uninstall")
    assert pi.run("find /opt /etc /usr/local/bin -maxdepth 4 -name 'soundpost*' -prune") == "/etc/soundpost\n"
    pi.run("test -e /var/lib/soundpost/outbox && bash /run/install.sh uninstall --purge")
    pi.run("test ! -e /var/lib/soundpost -a ! -e /etc/soundpost && ! id soundpost")


def test_a_bundle_adds_its_sensor_beside_a_camera_and_leaves_no_old_password(pi, monkeypatch):
    def install(name, *options):
        cards.provision(pi.folder / name, "--bundle", "--name", name, "--data-dir", pi.data_dir, *options)
        return pi.run(f"bash {pi.folder / name}/soundpost/install.sh")

    monkeypatch.setattr(own, "wheel", small_wheel)
    install("porch", "--camera", "rtsp://admin:s3cret@cam.test/a")
    install("pond")
    assert pi.run("systemctl --root / is-enabled soundpost soundpost-camera@porch") == "enabled\n" * 2
    install("porch", "--camera", "rtsp://cam.test/a")
    pi.run("test ! -e /etc/soundpost/cameras/porch/camera.password")
    assert "installed already" in install("porch")


@pytest.fixture
def in_the_field(pi):
    pi.pretend_systemd_runs()
    pi.insert_card(small_wheel())
    pi.boot()
    pi.run("mkdir -p /var/lib/soundpost/{clips,models} '/srv/other disk' /var/lib/soundpost-trainer/broker")
    pi.run("cd /var/lib/soundpost && echo alerts | tee outbox '/srv/other disk/db' ../soundpost-trainer/registry.db")
    pi.run("echo trial passed >/run/verdict; ln -s /bin/true /run/bin/sleep")
    return pi


def test_a_release_from_the_hub_stays_only_if_its_trial_passes(in_the_field):
    pi, before = in_the_field, in_the_field.installed()
    assert pi.run("/usr/bin/systemctl --root / is-enabled soundpost-upgrade.path") == "enabled\n"
    pi.fetched(small_wheel(kernel="1/0"))
    assert pi.upgrade(status=1) == "refused the new version does not work on this machine"
    pi.fetched(small_wheel(main="import os; os.system('echo migrated >/var/lib/soundpost/outbox'); return 1"))
    assert pi.upgrade(status=1).startswith("rolled_back it did not start")
    pi.fetched(small_wheel(main="return 0"))
    pi.run("echo it did not reach the broker >/run/verdict")
    assert pi.upgrade(status=1) == "rolled_back it did not reach the broker"
    assert pi.installed() == before
    assert len(pi.run("ls /opt/soundpost/releases").split()) == 1
    pi.fetched(small_wheel(main="return 0"))
    pi.run("echo trial passed >/run/verdict")
    assert pi.upgrade().startswith("confirmed")
    assert pi.installed() != before
    assert len(pi.run("ls /opt/soundpost/releases").split()) == 1


def test_a_power_cut_at_any_step_of_an_upgrade_leaves_a_whole_release_and_an_answer(in_the_field):
    pi, outcomes = in_the_field, set()
    cut = 'echo x >>/run/syncs; [ "$(wc -l </run/syncs)" != "$CUT" ] || kill -9 $PPID'
    pi.run(f"rm /run/bin/sync && printf '#!/bin/sh\\n%s\\n' '{cut}' >/run/bin/sync && chmod +x /run/bin/sync")
    # One cut in each stretch of the work. tests/acceptance/upgrades.py makes one at every step.
    for step in (1, 6, 9):
        before = pi.installed()
        pi.fetched(small_wheel(main=f"import os; os.system('echo {step} >/var/lib/soundpost/outbox')"))
        pi.run(f"rm -f /run/syncs; CUT={step} bash /opt/soundpost/current/install.sh upgrade || exit", status=137)
        pi.run("[ ! -e /opt/soundpost/undo ] || bash /opt/soundpost/undo/install.sh recover")
        outcomes.add(outcome := pi.upgrade().split()[0])
        release, state = pi.installed().split("\n", 1)
        assert (release == before.split("\n")[0]) == (outcome == "rolled_back")
        assert state == before.split("\n", 1)[1] if outcome == "rolled_back" else state.endswith(f"{step}\n")
    assert outcomes == {"confirmed", "rolled_back"}


def test_a_locked_wheel_is_installed_only_with_its_hash_and_is_kept(pi):
    name, data = "needed-1-py3-none-any.whl", io.BytesIO()
    with zipfile.ZipFile(data, "w") as wheel:
        wheel.writestr("needed.py", "")
        wheel.writestr("needed-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: needed\nVersion: 1\n")
        wheel.writestr("needed-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("needed-1.dist-info/RECORD", "")
    lock = own.lock_line(own.described(name, data.getvalue()))
    (index := pi.folder / "index").mkdir()
    boot = f"PIP_FIND_LINKS={index} bash /opt/soundpost/first-boot.sh run"
    pi.insert_card(small_wheel(kernel="import needed", lock=lock))
    (index / name).write_bytes(data.getvalue() + b"changed")
    assert "DO NOT MATCH THE HASHES" in pi.run(boot, status=75)
    (index / name).write_bytes(data.getvalue())
    pi.run(boot)
    pi.insert_card(small_wheel(kernel="import needed  # A later release.", lock=lock))
    assert "DONE" in pi.boot(), "with no index"


def test_a_card_that_was_pulled_early_installs_nothing_and_keeps_no_secret(pi):
    pi.insert_card(small_wheel())
    pi.run("truncate -s 100 /boot/firmware/soundpost/wheels/soundpost-*.whl")
    log = pi.boot(status=1)
    assert all(text in log for text in (".whl: FAILED", "provision` again", "FAILED: see above"))
    pi.run("test ! -e /boot/firmware/soundpost -a ! -e /opt/soundpost/current")


def test_first_boot_survives_a_power_cut_at_each_step_of_taking_the_files(pi):
    pi.insert_card(small_wheel())
    # Every step is followed by a `sync`, so the n-th of those is where the power goes.
    cut = 'echo x >>/run/syncs; [ "$(wc -l </run/syncs)" != "$CUT" ] || kill -9 $PPID'
    pi.run(f"rm /run/bin/sync && printf '#!/bin/sh\\n%s\\n' '{cut}' >/run/bin/sync && chmod +x /run/bin/sync")
    for step in (1, 2, 3):
        pi.run(f"rm -rf /boot/firmware /opt/soundpost/incoming* /run/syncs; cp -r {pi.folder}/card /boot/firmware")
        pi.run(f"CUT={step} bash /opt/soundpost/first-boot.sh run", status=137)
        assert "DONE" in pi.boot()
        pi.run("test ! -e /boot/firmware/soundpost -a -s /etc/soundpost/broker.password")


def test_a_failed_download_is_tried_again_and_a_slow_clock_is_advanced(pi):
    pi.insert_card(small_wheel())
    pi.run("""printf '#!/bin/sh\\n[ $1 = +%%s ] && echo 5 || echo "$@" >/run/set\\n' >/run/bin/date""")
    pi.run("chmod +x /run/bin/date; ln -s /bin/false /run/bin/dpkg-query")
    pi.run("ln -s /bin/false /run/bin/apt-get; ln -s /bin/true /run/bin/dpkg")
    assert "tried again" in pi.boot(status=75)
    assert pi.run("cat /run/set") == f"--set @{(pi.folder / 'card/soundpost/written').read_text()}\n"
    assert "RestartForceExitStatus=75" in pi.run("cat /etc/systemd/system/soundpost-first-boot.service")
    pi.run("rm /run/bin/{dpkg-query,date}")
    assert "DONE" in pi.boot()
