import pytest
import yaml


@pytest.fixture
def project(project):
    def save(name, *calls, dump=yaml.safe_dump):
        path = project.cassettes / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dump({"version": 1, "interactions": list(calls)}))
        return path

    project.makepyprojecttoml("[tool.replayer]\nvcr = true")
    project.save = save
    return project
