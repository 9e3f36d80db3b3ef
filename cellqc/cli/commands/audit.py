from cellqc.cli import options
from cellqc.cli.output import print_json, print_note, show_progress_bar


def command(
    data: options.DataArgument,
    labels: options.LabelsOption = None,
    recipe: options.RecipeOption = "default",
    groups: options.GroupsOption = "auto",
    seed: options.SeedOption = 0,
    nucleus: options.NucleusOption = None,
    protein: options.ProteinOption = None,
    depth: options.DepthOption = "sharpest",
    bit_depth: options.BitDepthOption = None,
    json: options.JsonOption = False,
) -> None:
    """Find duplicates, conflicting labels and labels that are probably wrong."""
    from cellqc import api

    load_settings = api.LoadSettings(depth, nucleus, protein, bit_depth)
    with show_progress_bar() as progress:
        label_check = api.audit(
            data, recipe, labels=labels, groups=groups, loading=load_settings, seed=seed, progress=progress
        )
    for message in label_check["notes"]:
        print_note(message)
    if json:
        print_json(label_check)
        return
    for title, key in ("Duplicates", "duplicates"), ("Duplicates with conflicting labels", "conflicts"):
        print(f"{title}: {len(label_check[key])}")
        for files in label_check[key]:
            print("  " + (" ~ " if files in label_check["near_duplicates"] else " = ").join(files))
    print(f"Labels that are probably wrong, worst first: {len(label_check['suspects'])}")
    for suspect in label_check["suspects"]:
        print(
            f"  {suspect['file']}: labelled {suspect['label']}, looks like {suspect['suggested']} ({suspect['confidence']:.0%})"
        )
