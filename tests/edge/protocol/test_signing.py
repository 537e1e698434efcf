import json

import pytest
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from msgspec.structs import replace

from soundpost.errors import SoundpostError
from soundpost.key_files import load_public_key, load_signing_key, save_public_key, save_signing_key
from soundpost.protocol import messages
from soundpost.protocol.fields import MAX_COUNT
from soundpost.protocol.signed import KeyChange, Offer, Settings
from soundpost.protocol.signing import SigningKey, Trust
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
    save_signing_key(A, tmp_path / "a.key")
    save_public_key(A.public, tmp_path / "a.pub")
    assert (tmp_path / "a.key").stat().st_mode & 0o777 == 0o600
    assert load_signing_key(tmp_path / "a.key").public == load_public_key(tmp_path / "a.pub") == A.public
    with pytest.raises(SoundpostError, match="is a private key"):
        load_public_key(tmp_path / "a.key")
    with pytest.raises(SoundpostError, match="not an unencrypted Ed25519 private key"):
        load_signing_key(tmp_path / "a.pub")


def signed_by_hand(key, domain, content):
    content = content | {"key": key.public}
    text = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return content | {"signature": key.private.sign(f"soundpost {domain} 1\n{text}".encode()).hex()}


def test_the_signature_is_over_what_was_sent():
    rotation = signed_by_hand(A, "keys", {"serial": 1, "trusted_keys": [B.public], "later": 1})
    content = {"sensor": "pond", "version": 1, "rules": {"later": [1.5]}, "later": None, "key_changes": [rotation]}
    sent = signed_by_hand(B, "settings", content)

    def check(message):
        settings = messages.decode(Topic.SETTINGS, json.dumps(message, indent=1).encode(), sensor="pond")
        START.follow(settings.key_changes).check(settings)

    check(sent)
    stripped = {key: value for key, value in sent.items() if key != "later"}
    for forged in (stripped, sent | {"later": 2}, sent | {"more": 1}, sent | {"rules": {"later": []}}):
        with pytest.raises(SoundpostError, match="does not match"):
            check(forged)
