"""From what a case did, and the expectation in force, to its verdict."""
