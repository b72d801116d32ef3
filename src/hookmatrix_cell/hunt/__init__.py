"""The cell's side of a hunt: `search` runs programs in a `worker`, and `triage` makes a failure a finding."""
