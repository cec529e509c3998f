"""Lets asv's environment import the libraries of the virtual environment in argv[1].

That saves installing torch again for each commit.
"""

import sys
import sysconfig
from pathlib import Path

if __name__ == "__main__":
    host_site_packages = sysconfig.get_path("purelib", "venv", {"base": sys.argv[1]})
    Path(sysconfig.get_path("purelib"), "host-site-packages.pth").write_text(
        host_site_packages + "\n"
    )
