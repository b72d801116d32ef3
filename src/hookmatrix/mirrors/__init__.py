"""The user's package mirrors, proxy and certificates, for builds and for virtual environments."""
