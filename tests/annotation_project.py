"""A project of the demo's synthetic plate, whose bundled tokens make the encoder unnecessary."""

from cellqc.demo.culture_fields import list_plate_fields
from cellqc.services.inputs.importing import import_images
from cellqc.services.projects.templates import create_project_from_template, get_template

BACKGROUND, COLONY, DIFFERENTIATED, FEEDERS = 1, 2, 3, 4
FIELDS_BY_WELL = {field.well: field for field in list_plate_fields()}


def create_plate_project(directory, wells, **settings):
    """Return the project, and its image ids by well."""
    for well in wells:
        FIELDS_BY_WELL[well].write_image(directory)
    project = create_project_from_template(get_template("colonies"), "Ada", **settings)
    import_images(project, paths=[directory], author="Ada", with_labels=False)
    image_ids_by_name = {image.name: image.id for image in project.samples.list_images()}
    return project, {well: image_ids_by_name[FIELDS_BY_WELL[well].name] for well in wells}


def find_innermost_point(mask):
    """Return the (x, y) point of `mask` that is farthest from its boundary."""
    import numpy as np
    from scipy.ndimage import distance_transform_edt

    row, column = np.unravel_index(distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1].argmax(), mask.shape)
    return [float(column), float(row)]
