"""`python -m tests.operations.full_disk PROGRAMME MOUNT`, in a mount namespace of its own, fills a real disk."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.graph.graph import copy_of
from tests.harness import Project
from tests.operations.faults import answers, assert_whole, history, published

ROOM = [int(kilobytes) for kilobytes in os.environ.get("CRISP_DISK_ROOM", "0 700 1500").split()]


def main(source, mount):
    before = {"history": history(source), "published": published(source)}
    clean = copy_of(source, mount.parent)
    clean.crisp("run")
    expected = answers(clean)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", mount], check=True)
    for kilobytes in ROOM:
        project = copy_of(source, mount)
        (mount / "filler").write_bytes(bytes(shutil.disk_usage(mount).free - kilobytes * 1024))
        result = project.crisp("run", status=None)
        print(kilobytes, "KB:", result.status, result.err)
        assert result.status == 1
        assert "Traceback" not in result.text
        assert "space" in result.err or "full" in result.err
        assert_whole(project, before, expected)  # the disk is still full, and the warehouse can be read
        (mount / "filler").unlink()
        project.crisp("run")
        assert answers(project) == expected
        project.crisp("verify", "--rebuild")
        shutil.rmtree(project.root)


if __name__ == "__main__":
    main(Project(sys.argv[1]), Path(sys.argv[2]))
