"""Measures the scene figures in docs/figures.md.

python tests/benchmarks/scenes.py folds ESC10 TAGGER     one folder a class; a file's name starts with its fold
python tests/benchmarks/scenes.py unknown SCENES EVENTS  as for `soundpost compare`
"""

import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from soundpost.batch.clips import read_clips
from soundpost.batch.jobs import Workers
from soundpost.batch.progress import Progress
from soundpost.scenes.classifier import SceneTracker, name_scene
from soundpost.scenes.mixtures import UNKNOWN, segments_of
from soundpost_trainer.datasets.scene_lists import find_scenes
from soundpost_trainer.evaluation import streams
from soundpost_trainer.training.scenes import fit_scenes, with_tags


def folds(folder, tagger):
    entries = find_scenes(folder, Progress())
    clips = read_clips([entry.source for entry in entries], Workers(), Progress(), tagger=tagger)
    items = [(entry.source.path.name[0], entry.scene, clip) for entry, clip in zip(entries, clips, strict=True)]
    right = []
    for held_out in sorted({fold for fold, _, _ in items}):
        segments, tags = defaultdict(list), defaultdict(list)
        for fold, scene, clip in items:
            if fold != held_out:
                segments[scene] += segments_of(clip.rows)
                tags[scene].append(clip.tags)
        scenes = with_tags(fit_scenes(segments), tags, tagger.name, "")
        right += [
            [name_scene(scenes, clip.rows, used).scene == scene for used in (None, clip.tags)]
            for fold, scene, clip in items
            if fold == held_out
        ]
    print("accuracy {:.3f}, and {:.3f} with the tagger".format(*np.mean(right, axis=0)))


def unknown(folder, events):
    """Each third of the scenes is left out in turn, and a tracker hears five minutes of new audio of every scene."""
    plan = streams.plan(find_scenes(folder, Progress()), events, clips=50, seed=0)
    clean = [recipe._replace(events=()) for recipe in plan.scoring["T1"]]
    training, _, scoring = streams.render(streams.Plan(plan.training, {}, {"clean": clean}), Workers(), Progress())
    trained, untrained, cpu_s, heard_s = [], [], 0.0, 0
    for start in range(3):
        left_out = list(training)[start::3]
        scenes = fit_scenes({scene: own for scene, own in training.items() if scene not in left_out})
        for scene in training:
            tracker, said, began = SceneTracker(scenes), [], time.process_time()
            for row in np.concatenate([rows for rows, label in scoring["clean"] if label == scene][:30]):
                tracker.update(row)
                said.append(tracker.scene)
            cpu_s, heard_s = cpu_s + time.process_time() - began, heard_s + len(said)
            (untrained if scene in left_out else trained).extend((name == scene, name == UNKNOWN) for name in said[60:])
    print("trained scenes: {:.1%} named, {:.1%} unknown".format(*np.mean(trained, axis=0)))
    print(f"other scenes: {np.mean(untrained, axis=0)[1]:.1%} unknown")
    print(f"{cpu_s / heard_s * 1e6:.0f} µs of CPU for each second")


if __name__ == "__main__":
    if len(sys.argv) != 4 or sys.argv[1] not in ("folds", "unknown"):
        sys.exit(__doc__)
    {"folds": folds, "unknown": unknown}[sys.argv[1]](*map(Path, sys.argv[2:]))
