from cellqc.io.source import ImageSource
from cellqc.services.cultures.vessels import list_vessels
from cellqc.services.inputs.importing import import_images
from cellqc.services.placement.synchronization import discard_unreadable_image, record_import
from cellqc.services.workspace import open_project, rename_project
from tests.conftest import write_stripes
from tests.culture_project import create_test_project, import_placeholder_files


def test_open_project_places_the_images_of_an_interrupted_job(workspace_path, tmp_path):
    project = create_test_project()
    job_id = project.jobs.add("import", {"author": "Ada", "paths": [], "with_labels": True})
    source = ImageSource("Plate1_A01.png", tmp_path / "Plate1_A01.png", base_directory=tmp_path.as_posix())
    record_import(project, project.samples.add_image(source.name, "abc")[0], source)
    assert list_vessels(open_project(project.id)) == []
    project.jobs.finish(job_id, "dead")
    assert list_vessels(project) == []
    assert len(list_vessels(open_project(project.id))) == 1


def test_import_images_places_the_images(workspace_path, tmp_path):
    project = create_test_project()
    (image_path,) = write_stripes(tmp_path / "input", ["fine"], count=1).glob("*/*.png")
    import_images(
        project, paths=[image_path.rename(tmp_path / "Plate1_A01.png")], author="Ada", with_labels=False
    )
    assert len(list_vessels(project)) == 1


def test_discard_unreadable_image_removes_a_vessel_that_held_only_that_image(workspace_path, tmp_path):
    project = create_test_project()
    _, image_ids = import_placeholder_files(project, tmp_path / "input", ["Plate1_A01.png", "Plate2_A01.png"])
    discard_unreadable_image(project, image_ids[0])
    assert [vessel.name for vessel in list_vessels(project)] == ["Plate2"]


def test_rename_project_numbers_only_a_name_that_another_project_has(workspace_path):
    first_project, second_project = create_test_project(), create_test_project()
    rename_project(first_project, " Lab ", "Ada")
    rename_project(second_project, "Other", "Ada")
    rename_project(second_project, "Lab", "Ada")
    assert (first_project.name, second_project.name) == ("Lab", "Lab (2)")
