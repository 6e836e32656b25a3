"""From hits to a ranking: reading hits, the stages, the blend and the results."""
