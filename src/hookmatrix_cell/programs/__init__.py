"""Generated hook programs: the cell's side of `hookmatrix hunt`.

A program is data (`model`). `generation` draws one, `reference` says what it must give, and `writer` writes it in a
framework's own API. `search` runs that source in a `worker`, and `triage` turns a failure into a finding.
"""
