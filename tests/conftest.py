import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """The folder of outside test data. Tests that ask for it skip when it is absent."""
    folder = Path(os.environ.get("DMCSEG_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the outside test data is absent; set DMCSEG_DATA")
    return folder
