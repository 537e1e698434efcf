#!/bin/sh
# Trains the shipped network from nothing: tools/network/train.sh CORPUS WORK
# Run it from the project's root. It takes about 25 minutes of one core, and 3 GB in WORK.
# Only fit.py needs PyTorch; TORCH_PYTHON names another interpreter for it.
set -eu
corpus=$1 work=$2 fit="${TORCH_PYTHON:-python} tools/network/fit.py"

# The first network never hears these, so settings can be chosen fairly with WORK/first.safetensors.
places="cafe tram-stop playground blacksmith-2 blacksmith-3 boat-sailboat train-ride cave-drips underground
    fireplace-indoor seagulls swordfight-1 rain-tent dawn-chorus creek-rocks"
sounds="sneeze rooster helicopter smash-fail smash-success close-door door-close open-door reload melee-hit impact"
python -m tools.network.render "$corpus" "$work/a" --places 1000 --without $places $sounds
python -m tools.network.describe "$work/a"
$fit "$work/a" "$work/first.safetensors" --epochs 8

# The second learns from backgrounds that the first one's verdicts have shaped, as a sensor's are.
python -m tools.network.render "$corpus" "$work/b" --first 1000 --places 1200
for part in a b; do python -m tools.network.describe "$work/$part" --weights "$work/first.safetensors"; done
$fit "$work/a" "$work/b" "$work/second.safetensors" --start "$work/first.safetensors" --epochs 14 --rate 3e-3
cp "$work/second.safetensors" edge/soundpost/detection/network.safetensors
