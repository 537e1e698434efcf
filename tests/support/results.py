"""The pipeline's results, with only the keys that a test cares about."""

from dataclasses import fields

from soundpost.results import EventEnd, EventStart


def _made(kind, **keys):
    plain = {"excess_db": 10.0, "unusualness": 10.0, "score": 1.0, "peak_dbfs": -30.0}
    return kind(**{field.name: (plain | keys).get(field.name) for field in fields(kind)})


def event_start(start, **keys):
    return _made(EventStart, start=start, **keys)


def event_end(start, end, **keys):
    return _made(EventEnd, start=start, end=end, **keys)
