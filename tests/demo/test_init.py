from crisp_assets.programme.shipped import shipped
from crisp_assets.warehouse.releases import contents


def test_init_makes_a_valid_programme_that_runs_with_nothing_landed(project):
    project.crisp("init", project.root)
    assert contents(project.home.rules_data) == contents(shipped("rules_data"))
    assert sorted(path.name for path in project.home.landing.rglob("*")) == [
        "bordereaux",
        "claims_admin",
        "policy_admin",
    ]
    assert (project.root / ".gitignore").read_text() == "/landing/\n/warehouse/\n"
    assert "POLICY_SYSTEM: read 0" in project.crisp("run").out
    assert project.json("query", "written_premium") == []


def test_init_refuses_to_overwrite_rules(project):
    model = project.write("rules_data/model.yaml", "mine")
    assert "already there" in project.crisp("init", project.root, status=2).err
    assert list(project.root.rglob("*")) == [model.parent, model]
    assert model.read_text() == "mine"


def test_init_keeps_what_else_the_folder_holds(project):
    ignored, extract = project.write(".gitignore", "/landing/\n*.log"), project.land("policy_admin/mine.csv", "id")
    project.crisp("init", project.root)
    assert ignored.read_text() == "/landing/\n*.log\n/warehouse/\n"
    assert extract.read_text() == "id"


def test_init_refuses_a_file(project):
    assert "is a file" in project.crisp("init", project.write("notes", "mine"), status=2).err
