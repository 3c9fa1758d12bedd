"""Input checks, results, errors and the helpers that every layer shares."""
