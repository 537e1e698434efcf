import json

import pytest
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from msgspec.structs import replace

from soundpost.errors import SoundpostError
from soundpost.protocol import messages
from soundpost.protocol.fields import MAX_COUNT
from soundpost.protocol.messages import KeyChange, Offer, Settings
from soundpost.protocol.signing import SigningKey, Trust, load_public_key, save_public_key
from soundpost.protocol.topics import Topic

A, B, C, RECOVERY, THIEF = (SigningKey.generate() for _ in range(5))
OFFER = Offer(sensor="pond", version=3, size=10, sha256="a" * 64)
START = Trust((A.public,), (RECOVERY.public,))


def change(signer, serial, new, **more):
    return signer.sign(KeyChange(serial=serial, trusted_keys=(new.public,), **more))


def test_a_signature_can_be_checked_as_the_docs_say(tmp_path):
    save_public_key(A.public, tmp_path / "a.pub")
    message = json.loads(messages.encode(A.sign(OFFER)))
    signature = bytes.fromhex(message.pop("signature"))
    signed = b"soundpost offer 1\n" + json.dumps(message, sort_keys=True, separators=(",", ":")).encode()
    load_pem_public_key((tmp_path / "a.pub").read_bytes()).verify(signature, signed)


@pytest.mark.parametrize(
    "edit", [{"sensor": "other"}, {"version": 4}, {"size": 11}, {"sha256": "b" * 64}, {"trial": False}]
)
def test_every_key_is_covered(edit):
    START.check(A.sign(OFFER))
    with pytest.raises(SoundpostError, match="does not match"):
        START.check(replace(A.sign(OFFER), **edit))


def test_settings_verify_after_the_wire():
    signed = A.sign(Settings(sensor="pond", version=1, sensitivity=1, scene="café"))
    START.check(messages.decode(Topic.SETTINGS, messages.encode(signed), sensor="pond"))


@pytest.mark.parametrize("key", [THIEF, RECOVERY])
def test_only_a_trusted_key_signs_an_offer(key):
    with pytest.raises(SoundpostError, match="not trusted"):
        START.check(key.sign(OFFER))


def test_a_sensor_catches_up_from_anywhere_in_the_history():
    history = [change(A, 1, B), change(B, 2, C)]
    for start in (START, START.follow(history[:1]), Trust((B.public,)), Trust((C.public,))):
        assert start.follow(history).keys == (C.public,)


def test_a_retired_key_and_a_replay_change_nothing():
    trust = START.follow([change(A, 1, B), change(B, 2, A)])
    assert trust.follow([change(A, 1, B), change(B, 9, THIEF), change(THIEF, 9, THIEF)]) == trust


def test_the_recovery_key_beats_a_thief_who_used_the_last_serial():
    theft = change(A, MAX_COUNT, THIEF, recovery_keys=(THIEF.public,))
    stolen = START.follow([theft])
    assert (stolen.keys, stolen.recovery_keys) == ((THIEF.public,), (RECOVERY.public,))
    history = [change(RECOVERY, 1, B), change(B, 2, C)]
    recovered = stolen.follow(history)
    assert recovered.keys == (C.public,)
    assert recovered.follow([theft, *history]) == recovered


def test_key_files(tmp_path):
    A.save(tmp_path / "a.key")
    save_public_key(A.public, tmp_path / "a.pub")
    assert (tmp_path / "a.key").stat().st_mode & 0o777 == 0o600
    assert SigningKey.load(tmp_path / "a.key").public == load_public_key(tmp_path / "a.pub") == A.public
    with pytest.raises(SoundpostError, match="is a private key"):
        load_public_key(tmp_path / "a.key")
    with pytest.raises(SoundpostError, match="not an unencrypted Ed25519 private key"):
        SigningKey.load(tmp_path / "a.pub")
