import numpy as np
import pytest
from scipy.signal import lfilter

from soundpost.audio.conditioning import Conditioner
from soundpost.audio.devices import NoMicrophone, WrongMicrophone, choose
from soundpost.audio.health import find_defect
from soundpost.audio.mixing import quantised
from soundpost.features.extractor import extract
from soundpost.features.layout import PEAK, decode

RATE = 16_000
LSB = 2.0**-15
RNG = np.random.default_rng(0)


def room(seconds, rms=0.01, rate=RATE):
    return RNG.normal(0, rms, (int(seconds * rate), 1)).astype(np.float32)


def condition(audio, *, rate=RATE, block=1000, **options):
    """The samples that pass, the seconds that do not, and each change of health with its time."""
    conditioner, pieces, changes = Conditioner(**options), [], [(0, None)]
    for start in range(0, len(audio), block):
        pieces += conditioner.update(audio[start : start + block].astype(np.float32), rate)
        if conditioner.gate.defect != changes[-1][1]:
            changes.append((start / rate, conditioner.gate.defect))
    pieces += conditioner.finish()
    samples = np.concatenate([np.empty(0, np.int16), *(piece for piece in pieces if not isinstance(piece, int))])
    return samples, sum(piece for piece in pieces if isinstance(piece, int)), changes[1:]


SHAPE = (int(20.3 * RATE), 1)
FAULTS = {
    "zeros": ("dead", np.zeros(SHAPE)),
    "constant": ("stuck", np.full(SHAPE, 0.3)),
    "at the rail": ("stuck", np.full(SHAPE, -1.0)),
    "one bit": ("dead", RNG.integers(-1, 2, SHAPE) * LSB),
    "one bit on an offset": ("stuck", 0.1 + RNG.integers(0, 2, SHAPE) * LSB),
    "one high bit": ("stuck", RNG.integers(0, 2, SHAPE) * 256 * LSB),
    "clipping": ("clipping", RNG.normal(0, 3, SHAPE).clip(-1, 1)),
}


@pytest.mark.parametrize("name", FAULTS)
@pytest.mark.parametrize("onset_s", [5.0, 5.13, 5.249])
def test_a_fault_is_reported_and_nothing_of_it_is_heard(name, onset_s):
    defect, faulty = FAULTS[name]
    samples, gap_s, changes = condition(np.concatenate([room(onset_s), faulty, room(12)]))
    (raised_s, raised), (cleared_s, cleared) = changes
    assert (raised, cleared) == (defect, None)
    assert raised_s - onset_s < (11 if defect == "clipping" else 4)
    assert cleared_s - onset_s - 20.3 < 3
    assert 19 <= gap_s <= 21
    assert len(samples) / RATE + gap_s == pytest.approx(onset_s + 32.3, abs=0.01)
    assert np.abs(samples).max() < 6 * 0.01 / LSB


def siren(seconds):
    t = np.arange(seconds * RATE) / RATE
    return (2 * np.sin(2 * np.pi * np.cumsum(1_200 + 500 * np.sin(5 * t)) / RATE)).clip(-1, 1)[:, None]


def rumble(seconds, rms=0.01):
    return lfilter([0.2 * rms], [1, -0.98], lfilter([0.45], [1, -0.55], room(seconds, 1), axis=0), axis=0)


@pytest.mark.parametrize(
    "sound",
    [
        np.rint(room(20, 1.2 * LSB) / LSB) * LSB,
        room(8, 3).clip(-1, 1),
        np.concatenate([part for _ in range(30) for part in (room(0.25, 3).clip(-1, 1), room(0.5))]),
        siren(200),
        rumble(20, 2).clip(-1, 1),
    ],
    ids=["a very quiet room", "a white blast", "barks that clip", "a long siren", "a roar"],
)
def test_a_real_sound_passes_whole(sound):
    audio = np.concatenate([room(3), sound, room(3.1)]).astype(np.float32)
    samples, gap_s, changes = condition(audio, block=RATE)
    assert (gap_s, changes) == (0, [])
    assert np.array_equal(samples, quantised(audio)[:, 0])


@pytest.mark.parametrize("sound", [siren(1), rumble(1, 2).clip(-1, 1)], ids=["siren", "roar"])
def test_a_sound_that_clips_does_not_wait(sound):
    assert sum(map(len, Conditioner().update(np.concatenate([room(3), sound]), RATE))) == 4 * RATE


@pytest.mark.parametrize(("clean_s", "by_s"), [(0, 10), (5, 35)])
def test_a_microphone_that_clips_in_quiet_is_a_fault_and_still_listens(clean_s, by_s):
    _, gap_s, changes = condition(np.concatenate([room(clean_s), rumble(60, 2).clip(-1, 1)]), block=RATE)
    assert (gap_s, changes) == (0, [(by_s - 1, "clipping")])


def peaks_db(samples):
    return decode(extract(samples))[:, PEAK].max(axis=0)


@pytest.mark.parametrize("rate", [16_000, 48_000])
@pytest.mark.parametrize("length_s", [0.02, 0.3, 1.0, 1.5, 2.9])
def test_drop_outs_leave_no_trace(rate, length_s):
    clean = rumble(40 * rate // RATE) + 0.05
    audio = clean.copy()
    for at_s in 0, 6, 12.37, 19 - length_s, 25.99, 32.6:
        audio[round(at_s * rate) : round((at_s + length_s) * rate)] = 0
    samples, gap_s, changes = condition(audio, rate=rate, block=rate)
    assert (changes, len(samples) / RATE + gap_s) == ([], 40)
    assert gap_s <= np.ceil(length_s)  # Those at the very start have nothing to be mended with.
    assert (peaks_db(samples) - peaks_db(condition(clean, rate=rate, block=rate)[0])).max() < 2


@pytest.mark.parametrize("zeros_s", [0, 0.2, 0.9])
@pytest.mark.parametrize("kind", ["click", "offset"])
def test_a_cards_thump_is_taken_out(zeros_s, kind):
    clean, decay = rumble(5), np.exp(-np.arange(5 * RATE) / (0.04 * RATE))[:, None]
    thump = decay * (0.6 if kind == "offset" else room(5, 0.2))
    samples, _, _ = condition(np.concatenate([room(zeros_s, 0), clean + thump]))
    assert (peaks_db(samples) - peaks_db(quantised(clean)[:, 0])).max() < 4


def test_a_card_that_fades_in_is_heard_only_once_it_has():
    clean = room(6)
    samples, gap_s, changes = condition(clean * np.minimum(np.arange(6 * RATE) / RATE / 2, 1)[:, None] ** 2)
    assert (gap_s, changes) == (2, [])
    assert np.array_equal(samples, quantised(clean)[2 * RATE :, 0])


def test_a_place_at_the_edge_of_what_a_camera_can_code_is_one_fault():
    loudness = np.repeat(np.tile([0.1, 0.8], 10), 9 * RATE)[:, None]
    _, _, changes = condition(np.rint(room(180, 1) * loudness) * 8 * LSB, block=RATE)
    assert [defect for _, defect in changes] == ["dead", None]


def knock(seconds=1.5, rms=0.02):
    return room(seconds, rms) * np.exp(-np.linspace(0, 4, int(seconds * RATE)))[:, None]


IDLING = {"zeros": lambda s: room(s, 0), "two values": lambda s: RNG.choice([-8 * LSB, 8 * LSB], (int(s * RATE), 1))}


@pytest.mark.parametrize("idle", IDLING)
@pytest.mark.parametrize("sound", [knock(), knock(0.1), room(15, 0.1)], ids=["knock", "click", "long and loud"])
def test_a_gate_loses_no_sound_and_is_one_fault_at_most_until_it_stays_shut(idle, sound):
    audio = np.concatenate([part for _ in range(5) for part in (IDLING[idle](25.3), sound)] + [IDLING[idle](320)])
    samples, gap_s, changes = condition(audio, block=RATE)
    assert [defect is None for _, defect in changes] == [False, True, False]
    assert changes[-1][0] == pytest.approx(len(audio) / RATE - 20, abs=2)
    assert gap_s <= 20
    whole = len(audio) - 30 * RATE
    assert np.abs(samples[:whole] - quantised(audio)[:whole, 0]).max() == 5


def test_a_loose_wire_is_a_few_faults_and_not_a_flood():
    audio = np.concatenate([part for _ in range(40) for part in (np.zeros((4 * RATE, 1)), room(5))])
    samples, _, changes = condition(audio, block=RATE)
    assert len(changes) <= 5
    assert changes[-1][1] == "dead"
    assert len(samples) > 40 * 4 * RATE


@pytest.mark.parametrize("rate", [44_100, 48_000, 22_050])
def test_one_live_channel_with_an_offset_gives_the_same_for_any_block_size(rate):
    live = room(4.1, rate=rate) - 0.05
    audio = np.hstack([np.zeros_like(live), live])
    first, *others = (condition(audio, rate=rate, block=block) for block in (97, 4096, 10 * rate))
    assert (first[1:], len(first[0])) == ((0, []), len(live) * RATE // rate)
    assert all(np.array_equal(first[0], other[0]) for other in others)
    assert condition(audio, rate=rate, channel=0)[2][0][1] == "dead"


def test_gain_lifts_a_faint_microphone_and_not_its_offset():
    faint = room(6, 0.3 * LSB) + np.float32(0.05)
    assert condition(faint)[2]
    samples, _, changes = condition(faint, gain_db=40)
    assert changes == []
    assert samples.std() == pytest.approx(30, rel=0.05)


USB, HAT = "USB PnP Sound Device: Audio", "snd_rpi_googlevoicehat_soundcar: Google voiceHAT (hw:0,0)"


@pytest.mark.parametrize("wanted", [USB, "usb", f"{USB} (hw:0,0)"])
def test_a_microphone_is_found_on_any_card(wanted):
    assert choose(wanted, [HAT, f"{USB} (hw:2,0)", "default"], "default") == f"{USB} (hw:2,0)"


@pytest.mark.parametrize("wanted", ["mic", "0"])
def test_another_microphone_is_never_taken(wanted):
    with pytest.raises(NoMicrophone, match="found: "):
        choose(wanted, [HAT, "mic2", "default"], "default")


def test_twins_are_an_error_unless_the_card_is_named():
    twins = [f"{USB} (hw:1,0)", f"{USB} (hw:2,0)"]
    with pytest.raises(WrongMicrophone, match=r"hw:1,0.*hw:2,0"):
        choose(USB, twins, None)
    assert choose(twins[1], twins, None) == twins[1]


def test_a_sound_that_swells_in_the_first_second_is_no_fade_in():
    t = np.arange(4 * RATE)[:, None] / RATE
    audio = room(4, 0.003) + 0.03 * np.minimum(t, 1) * np.sin(2 * np.pi * 120 * t)
    samples, gap_s, _ = condition(audio)
    assert gap_s == 0
    assert np.array_equal(samples, quantised(audio.astype(np.float32))[:, 0])


def test_the_caller_may_fill_its_block_again():
    audio, block, conditioner, pieces = quantised(room(6)), np.empty((RATE, 1), np.int16), Conditioner(), []
    for second in audio.reshape(6, RATE, 1):
        block[:] = second
        pieces += conditioner.update(block, RATE)
    assert np.array_equal(np.concatenate(pieces), audio[:, 0])


def test_a_drop_out_does_not_make_the_call_before_it_echo_on():
    audio = np.concatenate([rumble(10), rumble(1, 0.2), room(2.5, 0), rumble(4.5)])
    samples, gap_s, _ = condition(audio, block=RATE)
    levels = np.diff(samples.reshape(-1, RATE), axis=1).std(axis=1)
    assert gap_s == 0
    assert np.flatnonzero(levels > 2 * levels[0]).tolist() == [10]


@pytest.mark.parametrize("frames", [8, 49, 160, 799, 800])
@pytest.mark.parametrize("channels", [1, 2])
def test_a_chunk_as_short_as_one_packet_is_judged(frames, channels):
    assert find_defect(np.tile(room(1)[:frames], channels)) is None
    assert find_defect(np.zeros((frames, channels), np.float32)) == "dead"
