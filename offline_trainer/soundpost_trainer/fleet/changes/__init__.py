"""Changes to sensors' models: merges, lessons, verdicts and rollouts."""
