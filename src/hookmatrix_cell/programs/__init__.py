"""Generated hook programs. Nothing here knows a framework, or runs one.

A program is data (`model`). `generation` draws one, `reference` says what it must give, and `writer` writes it in a
framework's own API, by that framework's `Syntax`.
"""
