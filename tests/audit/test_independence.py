import subprocess
import sys
from pathlib import Path

import audit


def test_the_check_loads_no_code_of_the_server_or_its_client():
    listing = "import sys, audit.cases, audit.run; print(*sys.modules)"
    root = Path(audit.__file__).parents[1]
    loaded = subprocess.check_output([sys.executable, "-c", listing], cwd=root, text=True).split()
    assert "audit.check" in loaded
    packages = {name.partition(".")[0] for name in loaded}
    assert not packages & {"domain", "edmd", "edmd_client", "edmd_flight", "edmd_spark"}
