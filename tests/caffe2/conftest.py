import pytest

from tests.caffe2.support import Folder


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)
