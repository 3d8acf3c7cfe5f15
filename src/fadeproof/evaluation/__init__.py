"""Scene, threats, judge, metrics and self-checks. Returns plain records."""
