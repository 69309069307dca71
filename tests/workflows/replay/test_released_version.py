"""A version of release 0.3.0 has no record, and `reproduce` says so."""

import shutil

from tests.support import ROOT, run_cli


def test_version_of_0_3_0_cannot_be_reproduced(directory):
    shutil.unpack_archive(ROOT / "tests/released/0.3.0.tar.xz", directory)
    message = run_cli("reproduce", "reviews/2", status=2).stderr
    assert "Version 2 of 'reviews' has no record" in message
    assert "0.3.0" in message
