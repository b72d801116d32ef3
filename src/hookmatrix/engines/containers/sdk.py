"""The `docker` package, without the paramiko that it would import."""

import sys
import types

# The SDK offers ssh:// only if `import paramiko` succeeds, and that import is a sixth of a command's start. We have it
# run the `ssh` command, for which it takes nothing from that module, so an empty one serves.
_stand_in = types.ModuleType("paramiko")
sys.modules.setdefault("paramiko", _stand_in)
try:
    from docker import DockerClient, from_env
    from docker.errors import APIError, DockerException, NotFound
finally:
    if sys.modules["paramiko"] is _stand_in:
        del sys.modules["paramiko"]

__all__ = ["APIError", "DockerClient", "DockerException", "NotFound", "from_env"]
