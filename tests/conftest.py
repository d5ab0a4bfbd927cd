import pytest
from hypothesis import settings

from unsquare import _resources

pytest.register_assert_rewrite("reference")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
# For a longer search: pytest --hypothesis-profile=thorough
settings.register_profile("thorough", settings.get_profile("seeded"), max_examples=1500)
settings.load_profile("seeded")


@pytest.fixture
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def control_groups(tmp_path, monkeypatch):
    """Call it with the text of /proc/self/cgroup, and that of files under /sys/fs/cgroup."""

    def forget():
        _resources._quotas.cache_clear()
        _resources.installed_memory.cache_clear()

    def write(groups, files):
        for name, text in (files | {"groups": groups}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")
        monkeypatch.setattr(_resources, "_GROUPS", tmp_path / "groups")
        monkeypatch.setattr(_resources, "_ROOT", tmp_path)
        forget()

    yield write
    forget()
