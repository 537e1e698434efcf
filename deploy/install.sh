#!/bin/bash
# Installs, upgrades or removes Soundpost on 64-bit Raspberry Pi OS or Debian, Bookworm or later.
# It runs from the source tree, or from the folder that `soundpost provision` writes.
set -euo pipefail
shopt -s nullglob
umask 022

usage() {
    cat <<'EOF'
usage: sudo bash install.sh [COMMAND]

  (none)               Install the sensor, or upgrade whatever is installed. A second run changes nothing.
  sensor               Add the sensor to a machine that has the trainer.
  trainer [OPTION...]  Install the trainer and its Mosquitto, to run as the user who called sudo.
                       The options are those of `soundpost broker setup`, such as --host NAME.
  uninstall [--purge]  Remove the program. --purge also deletes the sensor's config, models and outbox.
  remove-camera NAME   Stop listening to a camera, and delete its config. Its state stays.

systemd runs these:
  upgrade              Install the release that the sensor has fetched from its hub, if a trusted key has signed it.
  recover              Undo an upgrade that was interrupted.
EOF
}

HERE=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
readonly HERE PREFIX=/opt/soundpost CONFIG=/etc/soundpost UNITS=/etc/systemd/system
readonly CURRENT=$PREFIX/current UNDO=$PREFIX/undo WORK=$PREFIX/work TRAINER_DATA=/var/lib/soundpost-trainer
readonly SENSOR_DATA=/var/lib/soundpost FAILED_STATE=$PREFIX/failed-upgrade.tar
readonly WHEELS=$PREFIX/wheels PROGRESS=$PREFIX/upgrade/progress
# The locks, the units and the next copy of this script all come from the wheel, which is unpacked here.
readonly DEPLOY=$WORK/unpacked/soundpost_trainer/deploy
readonly PYTHON=${PYTHON:-/usr/bin/python3} PROBATION_S=${PROBATION_S:-30}
# A release from the hub has so long to start, and so much longer than its trial to hear from the hub.
readonly START_S=120 GRACE_S=${GRACE_S:-900}
readonly TRY_AGAIN=75

# Tells the sensor, and so its hub, how far the upgrade that they ordered has come.
tell() {
    printf '%s %s %s\n' "$(head -1 "$PROGRESS" | cut -d' ' -f-2)" "$1" "${2:-}" >"$PROGRESS.new"
    sync
    mv "$PROGRESS.new" "$PROGRESS"
    sync
}

fail() {
    echo "error: $1" >&2
    if [[ -n ${trial_s:-} && -d $UNDO ]]; then
        echo "$1" >"$UNDO/reason"
    elif [[ -n ${trial_s:-} ]]; then
        tell refused "$1"
    fi
    exit "${2:-1}"
}

# False in a chroot, where services are enabled but cannot start.
booted() { [[ -d /run/systemd/system ]]; }

enabled_services() {
    local link
    for link in "$UNITS"/multi-user.target.wants/soundpost{,-camera@*,-broker@*,-trainer@*}.service; do
        [[ ! -L $link ]] || basename "$link"
    done
}

has_service() { [[ " ${services[*]} " == *" $1"* ]]; }

has_sensor() { has_service soundpost.service || has_service soundpost-camera@; }

free_mb() { df --output=avail -m "$PREFIX" | tail -1; }

point() {
    ln -sfn "$1" "$2.new"
    mv -T "$2.new" "$2"
}

# Deletes a folder in one step, as far as a later run can tell.
discard() {
    rm -rf "$1.old"
    [[ ! -e $1 ]] || mv -T "$1" "$1.old"
    sync
    rm -rf "$1.old"
}

check_system() {
    "$PYTHON" -c 'import sys; sys.exit(sys.maxsize < 2**32)' || fail "Soundpost needs a 64-bit system with Python 3"
    "$PYTHON" -c 'import sys; sys.exit(sys.version_info < (3, 11))' || fail "Soundpost needs Bookworm or later"
    [[ $(findmnt --noheadings --output SOURCE --target "$PREFIX") != overlayroot ]] ||
        fail "the root is read-only, so this would be lost at the next boot: turn the overlay off first"
    if [[ -d $HERE/debian ]]; then
        suite=$(basename "$HERE"/debian/dists/*)
        grep -qx "VERSION_CODENAME=$suite" /etc/os-release ||
            fail "the offline packages are for $suite, and this system is not: provision again with the right --os"
    fi
}

# Not python3-venv: it must match Python's own version to the letter, which an offline copy would not.
install_packages() {
    local package missing=() wanted=(python3-pip-whl libportaudio2 binutils)
    local options=(-qq -o DPkg::Lock::Timeout=600 -o Dpkg::Use-Pty=0)
    if [[ -n $user ]]; then wanted+=(mosquitto); fi
    for package in "${wanted[@]}"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "Installing ${missing[*]}"
    if [[ -d $HERE/debian ]]; then
        # A part of Debian's archive with its signed index: apt checks it, and takes only what this system lacks.
        mkdir -p "$WORK/lists/partial"
        ln -s "$HERE/debian" "$WORK/debian"
        echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] file:$WORK/debian $suite main" >"$WORK/a.list"
        options+=(-o "Dir::Etc::sourcelist=$WORK/a.list" -o Dir::Etc::sourceparts=- -o "Dir::State::lists=$WORK/lists"
            -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= -o APT::Sandbox::User=root -o Acquire::Languages=none
            -o "APT::Architectures=$(dpkg --print-architecture)" -o Acquire::Check-Date=false
            -o Acquire::IndexTargets::deb::DEP-11::DefaultEnabled=false)
    fi
    export DEBIAN_FRONTEND=noninteractive
    dpkg --configure -a || true # After a power cut, apt refuses to work until this is done.
    apt-get "${options[@]}" update || true
    apt-get "${options[@]}" install -y --no-install-recommends --no-remove --fix-broken "${missing[@]}" ||
        fail "apt could not install ${missing[*]}" "$download_failure"
}

pip() {
    local wheels=(/usr/share/python-wheels/pip-*.whl)
    "$1" "${wheels[-1]}/pip" --quiet --no-input --no-cache-dir --disable-pip-version-check "${@:2}"
}

# Soundpost is installed from its file, never by its name: on a package index that name is not ours.
find_wheel() {
    local wheels=("$HERE"/wheels/soundpost-*.whl)
    if ((${#wheels[@]} == 0)) && [[ -e $HERE/../pyproject.toml ]]; then
        "$PYTHON" -m venv --without-pip "$WORK/builder"
        pip "$WORK/builder/bin/python" wheel --no-deps --wheel-dir "$WORK" "$HERE/.." ||
            fail "pip could not build Soundpost" "$download_failure"
        wheels=("$WORK"/soundpost-*.whl)
    fi
    ((${#wheels[@]} == 1)) || fail "$HERE/wheels must hold one wheel of Soundpost, and has ${#wheels[@]}"
    wheel=${wheels[0]}
}

sha256() { sha256sum <"$1" | cut -d' ' -f1; }

# Prints the lines of a lock that name a wheel, with those of the locks that it includes.
read_lock() {
    local included
    included=$(sed -n 's/^-r //p' "$DEPLOY/locks/$1")
    [[ -z $included ]] || read_lock "$included"
    sed -n '/--hash=/p' "$DEPLOY/locks/$1"
}

choose_release() {
    local role=sensor platform digest
    if has_service soundpost-camera@; then role=camera; fi
    if has_service soundpost-trainer; then role=hub; fi
    platform=$("$PYTHON" -c 'import os, sys; print("cp%d%d-%s" % (*sys.version_info[:2], os.uname().machine))')
    "$PYTHON" -m zipfile --extract "$wheel" "$WORK/unpacked" || fail "$(basename "$wheel") is damaged"
    [[ -e $DEPLOY/locks/$role-$platform.txt ]] || fail "this release has no lock for this Python and processor, $platform"
    read_lock "$role-$platform.txt" >"$WORK/lock"
    # A wheel from a card or a hub has its networks' weights in a second one.
    [[ ! -e $DEPLOY/locks/weights.txt ]] || read_lock weights.txt >>"$WORK/lock"
    digest=$({ echo "$role $platform" && cat "$wheel"; } | sha256sum)
    release=$PREFIX/releases/$(basename "$wheel" | cut -d- -f2)-${digest:0:12}
}

# Unpacked, a wheel takes up to four times its size. One that is not yet kept here takes its size once more.
needed_mb() {
    local hash size bytes=0
    while read -r _ hash _ _ size; do
        ((bytes += 4 * size))
        [[ -d $WHEELS/${hash#*:} ]] || ((bytes += size))
    done <"$WORK/lock"
    echo $((bytes / 2 ** 20 + 20))
}

# Wheels are kept by their hash, so that an upgrade needs only those that have changed.
keep_wheels() {
    local file folder
    for file; do
        folder=$WHEELS/$(sha256 "$file")
        install -D -m 644 -t "$folder" "$file"
    done
}

gather_wheels() {
    local pin hash name file
    keep_wheels "$HERE"/wheels/*.whl
    while read -r pin hash _ name _; do
        file=$WHEELS/${hash#*:}/$name
        [[ -e $file && $(sha256 "$file") == "${hash#*:}" ]] || echo "$pin $hash" >>"$WORK/lacking"
        echo "$file"
    done <"$WORK/lock" >"$release/wheels.txt"
    [[ -e $WORK/lacking ]] || return 0
    [[ ! -d $HERE/debian ]] || fail "the offline packages lack $(head -1 "$WORK/lacking" | cut -d' ' -f1)"
    pip "$release/bin/python" download --no-deps --require-hashes --only-binary :all: --dest "$WORK/fetched" \
        --requirement "$WORK/lacking" || fail "pip could not fetch Soundpost's dependencies" "$download_failure"
    keep_wheels "$WORK"/fetched/*.whl
    rm -r "$WORK/fetched"
}

# Each version has a folder of its own, which nothing uses until it is whole.
build_release() {
    [[ ! -e $release/whole ]] || return 0
    rm -rf "$release"
    (($(free_mb) >= $(needed_mb))) || fail "$PREFIX needs $(needed_mb) MB of free space"
    echo "Installing $(basename "$release")"
    "$PYTHON" -m venv --without-pip "$release"
    gather_wheels
    pip "$release/bin/python" install --no-index --no-deps --requirement "$release/wheels.txt" "$wheel" ||
        fail "pip could not install Soundpost"
    echo "Compiling the kernels, which takes a Pi some minutes"
    # A release that cannot take the next one would need a visit, so that part is tried too.
    { "$release/bin/python" -I -c 'from soundpost.native.library import load_all; load_all()' &&
        "$release/bin/python" -I -c 'import soundpost.sensor.updates.root' && bash -n "$DEPLOY/install.sh"; } ||
        fail "the new version does not work on this machine"
    cp -r "$DEPLOY/systemd" "$DEPLOY/install.sh" "$release"
    sha256 "$wheel" >"$release/wheel.sha256"
    sync
    touch "$release/whole"
}

remove_other_releases() {
    local other
    [[ -e $CURRENT && ! -d $UNDO ]] || return 0
    for other in "$PREFIX"/releases/*; do
        [[ $other == "$(readlink "$CURRENT")" ]] || { rm -f "$other/whole" && sync && rm -rf "$other"; }
    done
}

remove_other_wheels() {
    local other
    for other in "$WHEELS"/*; do
        grep -qF "$other/" "$release/wheels.txt" || rm -rf "$other"
    done
}

# Leaves in $WORK/config what $CONFIG is to hold. Files that the user has added there are kept.
stage_config() {
    local file
    echo 'u soundpost - "Soundpost sensor" /var/lib/soundpost' | systemd-sysusers -
    mkdir "$WORK/config"
    [[ ! -d $CONFIG ]] || cp -a "$CONFIG/." "$WORK/config"
    if [[ -n $camera ]]; then
        rm -rf "$WORK/config/cameras/$camera"
        install -d -m 750 -g soundpost "$WORK/config/cameras"{,"/$camera"}
        install -m 640 -g soundpost -t "$WORK/config/cameras/$camera" "$HERE"/config/*
    elif [[ -d $HERE/config ]]; then
        install -m 640 -g soundpost -t "$WORK/config" "$HERE"/config/*
    elif has_service soundpost.service && [[ ! -e $CONFIG/sensor.yaml ]]; then
        [[ -e $HERE/../firmware_config/sensor.yaml ]] || fail "there is no config: give \`soundpost provision\` a --name"
        install -m 640 -g soundpost -t "$WORK/config" "$HERE/../firmware_config/sensor.yaml"
    fi
    for file in "$WORK"/config/cameras/*/sensor.yaml; do
        check_config "$file" >/dev/null || fail "the new version refuses $CONFIG${file#"$WORK/config"}"
    done
    if has_service soundpost.service; then
        state_dir=$(check_config "$WORK/config/sensor.yaml") || fail "the new version refuses the config"
    fi
}

# Prints its state_dir.
check_config() {
    "$release/bin/python" -I - "$1" <<'EOF'
import sys
from pathlib import Path
from soundpost.config import load_config
from soundpost.errors import SoundpostError
try:
    config = load_config(Path(sys.argv[1]))
    config.broker.resolve()
    print(config.state_dir or "")
except (SoundpostError, OSError) as error:
    sys.exit(str(error))
EOF
}

is_up_to_date() {
    [[ $(readlink "$CURRENT") == "$release" && $(enabled_services | sort) == "$(printf '%s\n' "${services[@]}")" ]] &&
        { [[ ! -d $WORK/config ]] || diff -r "$WORK/config" "$CONFIG" >/dev/null 2>&1; }
}

# Puts a release, and the config in a folder if there is one, in force. It can be cut short and run again.
activate() {
    local unit
    if [[ -d $2 ]]; then
        install -d -m 750 -g soundpost "$CONFIG"
        rm -rf "$CONFIG/cameras" # Or a password that is no longer used would stay, or a camera that was rolled back.
        find "$2" -mindepth 1 -maxdepth 1 -exec cp -a --remove-destination -t "$CONFIG" {} +
    fi
    for unit in "$1"/systemd/*; do
        [[ $unit == *first-boot* ]] || install -m 644 -t "$UNITS" "$unit"
    done
    point "$1" "$CURRENT"
    point "$CURRENT/bin/soundpost" /usr/local/bin/soundpost
    systemctl --quiet --no-reload enable soundpost-recover.service soundpost-upgrade.path
    sync
    if booted; then systemctl daemon-reload && systemctl --no-block start soundpost-upgrade.path; fi
}

# The folders whose files a new version may migrate, and an old one then not read.
state_folders() {
    if has_sensor; then
        echo "$SENSOR_DATA"
        [[ -z $state_dir || $state_dir/ == "$SENSOR_DATA"/* ]] || echo "${state_dir/#"$WORK/config"/$CONFIG}"
    fi
    if has_service soundpost-trainer; then echo "$TRAINER_DATA"; fi
}

# Runs `find` on them. Clips and Mosquitto's files can be large, and stay as they are under any version.
find_state() {
    local folder
    while IFS= read -r folder; do
        [[ ! -d $folder ]] ||
            find "$folder/" -xdev -mindepth 1 \( -path "$TRAINER_DATA/broker" -o -name '*.wav' \) -prune -o "$@"
    done <"${FOLDERS:-$UNDO/folders}"
}

pack_state() {
    if ! find_state -print0 | (umask 077 && tar --create --absolute-names --no-recursion --null -T - -f "$1.new"); then
        rm -f "$1.new"
        return 1
    fi
    sync
    mv "$1.new" "$1"
    sync
}

stop_services() {
    local running
    mapfile -t running < <(enabled_services)
    if booted && ((${#running[@]})); then systemctl stop "${running[@]}"; fi
}

# It can be cut short and run again. What it replaces is kept, in case the new version had run for long.
restore_state() {
    [[ -e $UNDO/state.tar ]] || return 0
    stop_services
    [[ -e $UNDO/restoring ]] || pack_state "$FAILED_STATE" || true
    touch "$UNDO/restoring"
    sync
    find_state ! -type d -exec rm -f {} +
    tar --extract --absolute-names -f "$UNDO/state.tar"
    sync
    rm "$UNDO/state.tar"
    sync
}

remember_current() {
    [[ -e $CURRENT ]] || return 0
    mkdir -m 700 "$WORK/undo"
    readlink "$CURRENT" >"$WORK/undo/release"
    enabled_services >"$WORK/undo/services"
    [[ ! -d $CONFIG ]] || cp -a "$CONFIG" "$WORK/undo/config"
    state_folders >"$WORK/undo/folders"
    local state_kb
    state_kb=$(FOLDERS=$WORK/undo/folders find_state -printf '%k\n' | awk '{ sum += $1 } END { print sum + 0 }') || true
    (($(free_mb) * 1024 > 2 * state_kb)) || fail "$PREFIX has no room for a copy of the state, to go back to"
    [[ -z $trial_s ]] || echo "it was cut short, as by a power cut" >"$WORK/undo/reason"
    cp "$HERE/install.sh" "$WORK/undo"
    sync
    mv -T "$WORK/undo" "$UNDO"
    sync
}

recover() {
    [[ -d $UNDO ]] || return 0
    local service
    echo "Going back to $(basename "$(<"$UNDO/release")")"
    activate "$(<"$UNDO/release")" "$UNDO/config"
    restore_state
    [[ ! -e $UNDO/reason ]] || tell rolled_back "$(<"$UNDO/reason")"
    for service in $(enabled_services); do
        if ! grep -qxF "$service" "$UNDO/services"; then
            systemctl --quiet disable "$service"
            if booted; then systemctl --no-block stop "$service"; fi
        elif booted; then
            systemctl --no-block restart "$service" # At boot it waits for us, so we cannot wait for it.
        fi
    done
    discard "$UNDO"
    remove_other_releases
}

# True if the services say that they are ready, and the same processes are still running a while later.
start_and_watch() {
    booted || return 0
    local before status=0 since
    since=$(date +%s)
    echo "Starting ${services[*]}"
    if systemctl restart "${services[@]}"; then
        before=$(systemctl show --property ActiveState,InvocationID "${services[@]}")
        sleep "$PROBATION_S"
        [[ $(systemctl show --property ActiveState,InvocationID "${services[@]}") == "$before" ]] &&
            systemctl --quiet is-active "${services[@]}" || status=1
    else
        status=1
    fi
    journalctl --quiet --no-pager --output cat --lines 30 --since "@$since" "${services[@]/#/--unit=}" || true
    return $status
}

sensor_property() { systemctl show --value --property "$1" soundpost.service; }

last_words() {
    journalctl --sync || true
    journalctl --quiet --no-pager --output cat --lines 1 --since "@$1" _SYSTEMD_UNIT=soundpost.service | cut -c-300 |
        grep . || echo "it logged nothing"
}

# For a release from the hub. The sensor says in its status when it has analysed audio and the hub has answered it.
hold_trial() {
    local since invocation verdict waited_s
    since=$(date +%s.%N)
    tell trial
    timeout $START_S systemctl restart soundpost.service || fail "it did not start: $(last_words "$since")"
    invocation=$(sensor_property InvocationID)
    # Turns are counted, since the clock may be set meanwhile.
    for ((waited_s = 0; waited_s < trial_s + GRACE_S; waited_s += 2)); do
        verdict=$(sensor_property StatusText)
        [[ $(sensor_property ActiveState) == active && $(sensor_property InvocationID) == "$invocation" ]] ||
            fail "it stopped during its trial: $(last_words "$since")"
        [[ $verdict != 'trial passed' ]] || return 0
        sleep 2
    done
    fail "${verdict:-it never began its trial}"
}

set_up_broker() {
    local port defaults=/etc/default/soundpost-trainer address=SOUNDPOST_BROKER=mqtts://localhost:
    install -d -m 700 -o "$user" -g "$(id -g "$user")" "$TRAINER_DATA"
    runuser -u "$user" -- "$release/bin/soundpost" broker setup --data-dir "$TRAINER_DATA" "$@" 2>&1 |
        grep -v '^Start the trainer'
    # Ubuntu lets Mosquitto open nothing outside its own folders, unless the profile's local part says so.
    if [[ -e /etc/apparmor.d/mosquitto ]]; then
        install -d /etc/apparmor.d/local
        grep -qsF "\"$TRAINER_DATA/broker/" /etc/apparmor.d/local/mosquitto ||
            printf '\n"%s/broker/{,*}" rwk,\n' "$TRAINER_DATA" >>/etc/apparmor.d/local/mosquitto
        if booted; then apparmor_parser --replace /etc/apparmor.d/mosquitto || true; fi
    fi
    port=$(sed -En 's/^listener ([0-9]+).*/\1/p' "$TRAINER_DATA/broker/mosquitto.conf")
    if [[ ! -e $defaults ]]; then
        printf '%s\n' "$address$port" '# More options for the trainer.' SERVE_OPTIONS= >$defaults
    elif grep -q "^$address" $defaults && ! grep -qx "$address$port" $defaults; then # The broker has moved.
        sed -i "s#^$address.*#$address$port#" $defaults
        if booted; then systemctl try-restart "soundpost-"{broker,trainer}"@$user.service"; fi
    fi
}

# Arguments: the services to add to those that are enabled, then `--` and the broker's options.
install_services() {
    local added=()
    while [[ $1 != -- ]]; do added+=("$1") && shift; done
    recover
    mapfile -t services < <({ enabled_services && printf '%s\n' "${added[@]}"; } | grep . | sort -u)
    ((${#services[@]})) || services=(soundpost.service)
    download_failure=$TRY_AGAIN
    [[ ! -d $HERE/debian ]] || download_failure=1
    rm -rf "$WORK"
    mkdir -m 700 "$WORK"
    trap 'recover; remove_other_releases; rm -rf "$WORK"' EXIT
    export TMPDIR=$WORK                           # /tmp can be in memory, which a Pi Zero has little of.
    echo 500 >/proc/self/oom_score_adj || true # If that runs out, we go, and not the running sensor.

    check_system
    install_packages
    [[ -n $wheel ]] || find_wheel
    choose_release
    build_release
    if has_sensor; then stage_config; fi
    if [[ -n $user ]]; then set_up_broker "${@:2}"; fi
    if is_up_to_date; then
        if booted; then systemctl start "${services[@]}"; fi
        [[ -z $trial_s ]] || tell confirmed
        echo "Soundpost $(basename "$release") is installed already"
        return
    fi

    remember_current
    trap '' HUP PIPE # A dropped SSH session must not stop it halfway.
    if [[ -d $UNDO ]]; then
        stop_services # Only then is a database whole in its files.
        pack_state "$UNDO/state.tar" || fail "$PREFIX has no room for a copy of the state, to go back to"
    fi
    activate "$release" "$WORK/config"
    systemctl --quiet enable "${services[@]}"
    sync
    if [[ -n $trial_s ]]; then
        hold_trial
    else
        start_and_watch || fail "Soundpost $(basename "$release") does not keep running"
    fi
    discard "$UNDO"
    remove_other_wheels
    [[ -z $trial_s ]] || tell confirmed "it analysed $trial_s s of audio, and the hub answered it"
    rm -f "$FAILED_STATE"
    # Else the next boot would put an older card's files over this.
    [[ $HERE == "$PREFIX/incoming" ]] || discard "$PREFIX/incoming"
    echo "Soundpost $(basename "$release") is installed"
    if [[ -e /boot/firmware/cmdline.txt ]] && ! grep -q cgroup_enable=memory /boot/firmware/cmdline.txt; then
        echo "For the memory limit to hold, add cgroup_enable=memory to /boot/firmware/cmdline.txt, and reboot."
    fi
}

# The release that runs now checks the signature and every hash, and puts the wheels where the service cannot write.
upgrade() {
    local taken
    recover
    remove_other_releases
    taken=$("$CURRENT/bin/python" -I -m soundpost.sensor.updates.root)
    [[ -n $taken ]] || return 0
    read -r wheel trial_s <<<"$taken"
    install_services --
}

remove_camera() {
    [[ $1 =~ ^[A-Za-z0-9_-]+$ && -d $CONFIG/cameras/$1 ]] || fail "$CONFIG/cameras has no camera named $1"
    if booted; then systemctl stop "soundpost-camera@$1.service"; fi
    systemctl --quiet disable "soundpost-camera@$1.service"
    rm -rf "$CONFIG/cameras/$1"
    echo "The camera $1 is removed. $SENSOR_DATA/$1 is kept"
}

uninstall() {
    local service
    for service in soundpost-upgrade.path $(enabled_services) soundpost-{recover,first-boot}.service; do
        if booted; then systemctl stop "$service" 2>/dev/null || true; fi
        rm -f "$UNITS/multi-user.target.wants/$service"
    done
    rm -f "$UNITS"/soundpost{,-recover,-first-boot,-upgrade,-camera@,-broker@,-trainer@}.service
    rm -f "$UNITS/soundpost-upgrade.path" /usr/local/bin/soundpost
    rm -rf "$PREFIX" /var/cache/soundpost{,-trainer}
    if booted; then systemctl daemon-reload; fi
    if [[ ${1:-} == --purge ]]; then
        rm -rf "$CONFIG" "$UNITS/soundpost.service.d"
        [[ ! -d $SENSOR_DATA ]] || find "$SENSOR_DATA/" -mindepth 1 -delete # It may be a mount point.
        rmdir "$SENSOR_DATA" 2>/dev/null || true
        if id soundpost &>/dev/null; then userdel soundpost; fi
        echo "Soundpost is removed, with the sensor's config, models and outbox"
    else
        echo "Soundpost is removed. $CONFIG and $SENSOR_DATA are kept"
    fi
    [[ ! -d $TRAINER_DATA ]] || echo "$TRAINER_DATA is kept: it holds the fleet's signing key"
}

main() {
    case "$*" in
    '' | sensor | trainer | 'trainer '* | uninstall | 'uninstall --purge' | 'remove-camera '* | upgrade | recover) ;;
    -h | --help) usage && exit ;;
    *) usage >&2 && exit 2 ;;
    esac
    ((EUID == 0)) || fail "run this with sudo"
    mkdir -p "$PREFIX"
    exec 9>/run/soundpost-install.lock
    flock --nonblock 9 || fail "another installation of Soundpost is running" $TRY_AGAIN
    # `trial_s` is set only for a release from the hub.
    user='' wheel='' trial_s='' state_dir='' camera=''
    [[ ! -e $HERE/camera ]] || camera=$(<"$HERE/camera")
    [[ $camera =~ ^[A-Za-z0-9_-]*$ ]] || fail "$HERE/camera does not hold a sensor's name"
    # A bundle with a config adds its sensor, beside whatever is installed.
    local bundled=''
    [[ ! -d $HERE/config ]] || bundled=soundpost${camera:+-camera@$camera}.service
    case ${1:-} in
    '') install_services "$bundled" -- ;;
    remove-camera) remove_camera "$2" ;;
    sensor) install_services soundpost.service -- ;;
    trainer)
        user=${SUDO_USER:-root}
        [[ $user != root ]] || fail "the trainer runs as the user who calls sudo, and that must not be root"
        [[ ! -d $TRAINER_DATA || $(stat -c %U "$TRAINER_DATA") == "$user" ]] ||
            fail "$TRAINER_DATA belongs to another user than $user"
        install_services "soundpost-"{broker,trainer}"@$user.service" -- "${@:2}"
        ;;
    *) "$@" ;;
    esac
}

main "$@"
