"""Looking into the test engine."""

import contextlib
import io
import json
import os
import re

from hookmatrix.engines.containers.names import use_lock
from hookmatrix.engines.containers.ownership import OWNER, Owner
from hookmatrix.system.locks import locked
from support.servers import PASSWORD
from support.wheels import wheel


def light_matrix(project, *packages, device="cpu", framework="jittor", **settings):
    """A cell without its framework, for the tests of building. Its image is unlike any other test's."""
    # An empty NumPy installs at once. Its folder also keeps the machine's own wheels out of each build.
    numpy = wheel(project.folder.with_name("light wheels"), "numpy", "99")
    project.env.setdefault("PIP_FIND_LINKS", numpy.parent.as_uri())
    unique = f'absent-{os.urandom(6).hex()}; python_version < "3"'
    block = {"python": "3.11", "packages": [*packages, unique]} | settings
    project.write("matrix.yaml", json.dumps({"schema": 1, "devices": device, "frameworks": {framework: block}}))


def built_image(output):
    return re.findall(r"localhost/hookmatrix-\w+:[0-9a-f]{16}", output)[-1]


def derived_base(engine, base, name, *steps):
    dockerfile = "\n".join([f"FROM {base}", *steps])
    engine.images.build(fileobj=io.BytesIO(dockerfile.encode()), tag=f"localhost/{name}", network_mode="host", rm=True)
    return f"localhost/{name}"


def leaks_password(chunks):
    tail = b""
    for chunk in chunks:
        if PASSWORD.encode() in tail + chunk:
            return True
        tail = chunk[-len(PASSWORD) :]
    return False


def our_containers(engine, project, **filters):
    """The containers of this test's runs, which share its lock folder and so the start of their owner's label."""
    locks = project.env["HOOKMATRIX_LOCK_DIR"]
    locks.mkdir(exist_ok=True)
    scope = Owner(locks).token[:16]
    listed = engine.api.containers(all=True, filters={"label": OWNER} | filters)
    return [container["Id"] for container in listed if container["Labels"][OWNER].startswith(scope)]


@contextlib.contextmanager
def hold_all_but(engine, project, spared):
    """Use every other image, as a live run would."""
    with contextlib.ExitStack() as held:
        for name in {tag for image in engine.images.list() for tag in image.tags} - {spared}:
            held.enter_context(locked(use_lock(project.env["HOOKMATRIX_LOCK_DIR"], name), shared=True))
        yield
