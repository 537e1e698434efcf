"""`soundpost provision`"""

import getpass
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from soundpost.audio import urls
from soundpost.commands import new_app
from soundpost.errors import SoundpostError
from soundpost.mqtt.connection import Broker, read_password
from soundpost_trainer.commands.fleet_options import open_or_create, say
from soundpost_trainer.provisioning import batch, card, profiles
from soundpost_trainer.provisioning.identity import FleetOptions, SensorOptions
from soundpost_trainer.provisioning.job import Job, name_on
from soundpost_trainer.provisioning.plan import FOLDER

app = new_app()


def _option(metavar: str, text: str, *names: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(*names, metavar=metavar, help=text)
    return option


@app.command()
def provision(
    boot: Annotated[
        Path | None, typer.Argument(metavar="BOOT_FOLDER", help="The card's small partition, named bootfs.")
    ] = None,
    # Typer would spell the option as its metavar, --NAME.
    name: Annotated[
        str | None, _option("NAME", "The sensor's name. With none, only the software is written.", "--name")
    ] = None,
    data_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", envvar="SOUNDPOST_DATA_DIR", help="The trainer's folder.")
    ] = None,
    microphone: Annotated[
        str | None, _option("|".join(profiles.choices("microphone")), "[default: as before, or usb]")
    ] = None,
    camera: Annotated[
        str | None, _option("URL", "Listen to this RTSP or HTTP stream, in place of a microphone.")
    ] = None,
    camera_password_file: Annotated[
        Path | None, _option("FILE", "Holds the camera's password; - for stdin. With none, you are asked.")
    ] = None,
    camera_ca_file: Annotated[Path | None, _option("FILE", "The CA of the camera's certificate.")] = None,
    presets: Annotated[
        list[str] | None,
        _option(
            "|".join(profiles.choices("preset")),
            "The kind of place. Repeat it to add metered. [default: as before, or outdoors]",
            "--preset",
        ),
    ] = None,
    remote_upgrades: Annotated[
        bool | None,
        typer.Option(
            "--remote-upgrades/--no-remote-upgrades",
            help="Let the hub replace its software. [default: as before, or on for a new sensor with a hub]",
            show_default=False,
        ),
    ] = None,
    model: Annotated[
        Path | None, _option("FILE", "Its first model: a place, sounds from `train --sounds`, or both.")
    ] = None,
    tagger: Annotated[
        Path | None, _option("TFLITE", "Tags events. A .tflite file, or `yamnet`, which is downloaded once.")
    ] = None,
    tagger_labels: Annotated[Path | None, _option("FILE", "Its class names, if it does not hold them.")] = None,
    config: Annotated[Path | None, _option("YAML", "Config keys to lay over the preset and the profile.")] = None,
    settings: Annotated[list[str] | None, _option("KEY=VALUE", "One config key. It can repeat.", "--set")] = None,
    reset: Annotated[bool, typer.Option("--reset", help="Keep nothing of this sensor's last card.")] = False,
    keep_password: Annotated[
        bool, typer.Option("--keep-password", help="For a spare: the sensor's present card stays connected.")
    ] = False,
    batch_file: Annotated[Path | None, _option("CSV", "Provision every sensor in this list.", "--batch")] = None,
    is_offline: Annotated[
        bool, typer.Option("--offline", help="Put every package on the card, so that it needs no internet.")
    ] = False,
    mirror: Annotated[str | None, _option("URL", "For --offline. [default: apt's]", "--debian-mirror")] = None,
    suite: Annotated[
        card.Suite | None, typer.Option("--os", case_sensitive=False, help="The Pi's system. [default: the card's]")
    ] = None,
    bundle: Annotated[
        bool, typer.Option("--bundle", help="Write into any folder, to be copied to a Pi that is running.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the changes, and make none.")] = False,
    url: Annotated[str | None, _option("URL", "A broker of your own. [default: the one in DIR]", "--broker")] = None,
    prefix: Annotated[str | None, _option("TEXT", "The topics' prefix at that broker.")] = None,
    username: Annotated[str | None, _option("NAME", "The sensor's user there.")] = None,
    password_file: Annotated[
        Path | None, _option("FILE", "Holds that user's password; - for stdin. With none, you are asked.")
    ] = None,
    ca_file: Annotated[Path | None, _option("FILE", "The CA of that broker's certificate.")] = None,
    cert_file: Annotated[Path | None, _option("FILE", "The sensor's client certificate.")] = None,
    key_file: Annotated[Path | None, _option("FILE", "Its private key.")] = None,
    trust: Annotated[Path | None, _option("KEY.pub", "The key of a trainer on another machine.")] = None,
    recovery_key: Annotated[Path | None, _option("KEY.pub", "That trainer's recovery key.")] = None,
) -> None:
    """Make a sensor of a card that Raspberry Pi Imager has flashed. Imager's Wi-Fi, user and SSH settings stay."""
    if name is not None and batch_file:
        raise SoundpostError("give --name for one sensor or --batch for several, not both")
    if mirror and not is_offline:
        raise SoundpostError("--debian-mirror is for --offline")
    upgrades = {} if remote_upgrades is None else {"remote_upgrades": remote_upgrades}
    asked = SensorOptions(
        name=name or "",
        microphone=microphone,
        camera=camera,
        camera_password=_password_in(camera_password_file) if camera_password_file else _ask_for_camera(camera),
        camera_ca_file=camera_ca_file,
        preset=",".join(presets) if presets else None,
        model=model,
        tagger=tagger,
        tagger_labels=tagger_labels,
        settings=_settings(config, settings or []) | upgrades,
        username=username,
        password=_password_in(password_file) if password_file else None,  # Once, since it may be a pipe.
        cert_file=cert_file,
        key_file=key_file,
    )
    if name and not (password_file or cert_file):
        asked = replace(asked, password=_ask_password(url, username))
    fleet = FleetOptions(
        data_dir=data_dir, url=url, prefix=prefix, ca_file=ca_file, trust=trust, recovery_key=recovery_key
    )
    job = Job(
        fleet=fleet,
        suite=suite,
        bundle=bundle,
        is_offline=is_offline,
        mirror=mirror,
        reset=reset,
        keep_password=keep_password,
        tell=say,
        open_registry=open_or_create,
    )
    if batch_file:
        _provision_all(job, boot, batch.read(batch_file, asked, say), dry_run=dry_run)
    elif boot is None:
        raise SoundpostError("give BOOT_FOLDER: the card's small partition, named bootfs")
    elif name is None and (url or asked != SensorOptions(name="")):
        raise SoundpostError("give the sensor a --name")
    else:
        _provision(job, boot, None if name is None else asked, dry_run=dry_run)


def _password_in(path: Path) -> str:
    # In a container, /dev/stdin can belong to another user.
    return sys.stdin.readline().rstrip("\r\n") if path == Path("-") else read_password(path)


def _ask_password(url: str | None, username: str | None) -> str | None:
    if not (url and username and sys.stdin.isatty()) or Broker.from_url(url, username=username).password:
        return None
    return getpass.getpass(f"The password of {username} at the broker: ")


def _ask_for_camera(url: str | None) -> str | None:
    return (
        getpass.getpass("The camera's password: ") if url and urls.lacks_password(url) and sys.stdin.isatty() else None
    )


def _settings(config: Path | None, settings: list[str]) -> profiles.Keys:
    keys = profiles.read(config) if config else {}
    for key, equals, value in (text.partition("=") for text in settings):
        if not equals:
            raise SoundpostError("--set takes KEY=VALUE, such as microphone.gain_db=6")
        keys |= profiles.setting(key.strip(), value.strip())
    return keys


def _provision(job: Job, boot: Path, asked: SensorOptions | None, *, dry_run: bool) -> None:
    sensor = job.complete(asked, boot) if asked else None
    plan = job.plan(boot, sensor) if dry_run else job.run(boot, sensor)
    what = asked.name if asked else "the software"
    if not plan:
        print(f"{what}: {boot} is up to date")
    elif dry_run:
        print(f"{what}: these changes would be made to {boot}", *plan.describe(), sep="\n")
    else:
        print(f"{what}: written to {boot} ({sum(map(len, plan.writes.values())) / 1e6:.1f} MB)")
    for note in sensor.notes if sensor and plan else ():
        say(note)
    if sensor and sensor.setup.keys.get("tagger.notify_alarms"):
        once = "" if sensor.setup.has_tagger else ", once it has a tagger such as YAMNet (--tagger)"
        say(f"It notifies for smoke alarms and breaking glass{once}. It is not a certified safety device.")
    if sensor and sensor.setup.keys.get("remote_upgrades"):
        say(
            "Remote upgrades are on: whoever holds the hub's signing key can run code on this sensor. "
            "--no-remote-upgrades turns them off."
        )
    if sensor and not job.fleet.has_trainer:
        say("With no --data-dir or --trust it has no trainer: it learns its place alone, and takes no updates.")
    if not job.bundle and card.lacks_wifi(boot):
        say("warning: the card has no Wi-Fi settings, so the Pi needs Ethernet. Imager's customisation sets them.")
    if job.bundle and sensor and (overlay := profiles.overlay(sensor.setup.microphone)):
        say(f"The Pi's /boot/firmware/config.txt needs these lines, and a reboot:\n{overlay}")
    if dry_run:
        return
    if job.bundle and sensor and sensor.setup.camera:
        say(f"On the machine that is to listen, run `sudo bash {boot / FOLDER}/install.sh`, and delete that folder.")
    elif job.bundle:
        say(f"Copy {boot / FOLDER} to the Pi, run `sudo bash {FOLDER}/install.sh` there, and delete both copies.")
    else:
        needs = "" if job.is_offline else ", which needs the internet for that"
        say(f"Eject the card. It installs itself in the Pi{needs}, and leaves soundpost.log on this partition.")


def _provision_all(job: Job, boot: Path | None, listed: list[SensorOptions], *, dry_run: bool) -> None:
    # A mistake in the last row must not wait until the last card.
    for asked in listed:
        try:
            sensor = job.complete(asked, asked.boot)
            job.config_files(sensor)
            if not (asked.boot or boot):
                raise SoundpostError("give BOOT_FOLDER, or a folder in the `boot` column")
            if asked.boot:
                job.plan(asked.boot, sensor)
        except SoundpostError as error:
            raise SoundpostError(f"{asked.name}: {error}") from None
    for number, asked in enumerate(listed):
        folder = asked.boot or boot
        assert folder
        if job.bundle and not asked.boot:
            folder /= asked.name
        if asked.boot or job.bundle or dry_run or _wait_for_card(job, folder, listed, number):
            _provision(job, folder, asked, dry_run=dry_run)


def _wait_for_card(job: Job, boot: Path, listed: list[SensorOptions], number: int) -> bool:
    """False if the user skips this sensor."""
    name = listed[number].name
    while True:
        say(f"[{number + 1}/{len(listed)}] Put in the card for {name} and press Enter, or type s to skip it.")
        if not (answer := sys.stdin.readline()):
            raise SoundpostError(f"stopped before {name}. Run it again, and skip the cards that are done")
        if answer.strip().lower() in ("s", "skip"):
            return False
        try:
            card.check(boot, job.suite)
            if (other := name_on(boot)) in (None, name):
                return True
            say(f"This is the card of {other}. To make it {name}'s, provision it with --name.")
        except SoundpostError as error:
            say(str(error))
