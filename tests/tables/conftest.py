import pytest

import redtab as rt


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, *names, **options):
        path = tmp_path / "table"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return rt.domains.read_table(path, *names, **options)

    return write_and_read
