"""Installs payonce outside the checkout, and runs `demo`, `serve`, `verify` and the example shop.

python -m tests.installed UV PYTHON [REQUIREMENT]

Without a requirement, such as a git URL, it builds a wheel and installs that.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from payonce.demo.server import ServerProcess, environment

CHECKOUT = Path(__file__).parents[1]


def check(folder, uv, python, source=None):
    def run(*command):
        # Python compiles only the modules that are used, and keeps them for the next command.
        environ = environment({}) | {"PYTHONPATH": "", "PYTHONDONTWRITEBYTECODE": ""}
        options = {"cwd": folder, "env": environ, "text": True}
        done = subprocess.run(command, stdout=subprocess.PIPE, **options)
        assert done.returncode == 0, f"{command} exited {done.returncode}:\n{done.stdout}"
        return done.stdout

    if source is None:
        run(uv, "build", "--quiet", "--wheel", "--out-dir", folder, CHECKOUT)
        source = next(folder.glob("*.whl")).as_uri()
    run(uv, "venv", "--quiet", "--python", python, "venv")
    run(
        uv, "pip", "install", "--quiet", "--python", "venv", f"payonce[proofs] @ {source}", "pytest"
    )
    payonce = folder / "venv" / "bin" / "payonce"
    print(run(folder / "venv" / "bin" / "python", "--version"), end="")

    print(run(payonce, "demo").strip().splitlines()[-1])
    with ServerProcess(folder, program=[payonce]) as server:
        server.start()
        body = {"amount": 1000, "currency": "USD", "customer_id": "cus_1"}
        paid = server.client.post("/payments", json=body, headers={"Idempotency-Key": "first"})
        assert paid.json()["state"] == "succeeded", paid.text
        for page in ("/schema", "/console/sign-in"):
            server.client.get(page).raise_for_status()
        assert server.stop() == 0
    print("The server took a payment and drew its pages.")
    shutil.copytree(CHECKOUT / "docs" / "shop", folder / "shop")
    tested = run(folder / "venv" / "bin" / "pytest", "--quiet", "shop")
    print(f"The example shop, with the wheel's fixture: {tested.strip().splitlines()[-1]}")
    # `make test` runs the whole search. This shows that the wheel can search and prove.
    result = json.loads(run(payonce, "verify", "--faults", "0", "--json"))
    print({name: result[name] for name in ("states", "violations", "proofs", "proofs_confirmed")})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="payonce-installed-") as scratch:
        check(Path(scratch), Path(sys.argv[1]).absolute(), *sys.argv[2:])
