"""A file is written whole or not at all."""

import pytest

from leo_ros.drafts import replacing


@pytest.mark.parametrize("shared", [False, True])
def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path, shared):
    (path := tmp_path / "x").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path, shared) as draft:
        draft.write_text("ne")
        raise KeyboardInterrupt
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_shared_writers_do_not_mix(tmp_path):
    with replacing(path := tmp_path / "x", shared=True) as slow:
        slow.write_text("slow")
        with replacing(path, shared=True) as quick:
            quick.write_text("quick")
        assert path.read_text() == "quick"
    assert path.read_text() == "slow" and list(tmp_path.iterdir()) == [path]
